"""Weight training rows by a density ratio, so that a simple model fits where it will be used."""

import numpy as np
from sklearn.linear_model import LinearRegression

from sktre import DensityRatio

rng = np.random.default_rng(0)
train, test = rng.normal(1, 0.5, (3000, 1)), rng.normal(1.8, 0.25, (500, 1))
target = np.sinc(train[:, 0]) + rng.normal(0, 0.1, len(train))

weights = np.exp(DensityRatio(random_state=0).fit(test, train).log_ratio(train))

for name, sample_weight in ("unweighted", None), ("weighted", weights):
    model = LinearRegression().fit(train, target, sample_weight=sample_weight)
    print(
        f"{name:10} squared error on the test inputs: {np.mean((model.predict(test) - np.sinc(test[:, 0])) ** 2):.4f}"
    )
