"""Choose a calibration method for a network that was trained on the wrong noise level."""

import pandas as pd
from scipy import stats
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV

from sktre import CalibratedRatio, Pipeline, Prior, Simulator, TelescopingRatioEstimator

prior = Prior({"theta": stats.norm(0, 1)})
theta = prior.sample(5000, random_state=0)
too_quiet = Simulator(lambda theta, rng: rng.normal(theta, 0.25), random_state=0)
network = TelescopingRatioEstimator(prior, random_state=0).fit(theta, too_quiet.simulate(theta))

simulator = Simulator(lambda theta, rng: rng.normal(theta, 0.5), random_state=0)
model = Pipeline([("simulate", simulator), ("posterior", CalibratedRatio(FrozenEstimator(network)))])
search = GridSearchCV(model, {"posterior__method": [None, "sigmoid", "beta", "isotonic"]}, cv=3)
search.fit(prior.sample(3000, random_state=1))

print(pd.DataFrame(search.cv_results_)[["param_posterior__method", "mean_test_score"]])
print(search.best_estimator_.describe(1.0))  # exactly: mean 0.8, sd 0.447
