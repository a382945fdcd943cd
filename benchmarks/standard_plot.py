"""The table and the plot of `standard.py`'s results: `python benchmarks/standard_plot.py RESULTS PNG`."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from standard import read_results

# At 10,000 simulations, from the result files of Lueckmann et al. (2021). "Best" includes sequential methods.
PUBLISHED = pd.DataFrame(
    {
        "two_moons": (0.761, 0.606, 0.554),
        "gaussian_linear": (0.560, 0.552, 0.536),
        "gaussian_linear_uniform": (0.706, 0.553, 0.527),
        "gaussian_mixture": (0.748, 0.615, 0.551),
        "slcp": (0.947, 0.901, 0.713),
        "slcp_distractors": (0.968, 0.970, 0.931),
        "bernoulli_glm": (0.812, 0.678, 0.553),
        "bernoulli_glm_raw": (0.834, 0.765, 0.658),
        "sir": (0.770, 0.680, 0.561),
        "lotka_volterra": (0.998, 0.997, 0.738),
    },
    index=["published NRE", "published NPE", "best published"],
).T
LABELS = {"telescope": "telescope", "free": "free head", "single": "RatioEstimator"}
MARKERS = dict(zip([*LABELS.values(), *PUBLISHED], "osDx+*", strict=True))


def table_of(results: pd.DataFrame) -> pd.DataFrame:
    table = results.pivot_table("c2st", "task", "estimator").reindex(PUBLISHED.index)
    return table[[name for name in LABELS if name in table]].rename(columns=LABELS)


def main(results: str, picture: str) -> None:
    tables = {n: table_of(part) for n, part in read_results(Path(results)).groupby("simulations")}
    tables[10_000] = tables[10_000].join(PUBLISHED)
    for n, table in tables.items():
        table.loc["mean"] = table.mean(skipna=False)
        print(f"{n:,} simulations", table.dropna(how="all").to_markdown(floatfmt=".3f"), sep="\n")
    figure, ax = plt.subplots(figsize=(7.5, 4.5), layout="constrained")
    for label, column in tables[10_000].items():
        style = {"color": "0.4"} if label in PUBLISHED else {"zorder": 4 if label == "telescope" else 3}
        ax.plot(column, column.index, MARKERS[label], label=label, **style)
    ax.set(xlabel="C2ST at 10,000 simulations (0.5 is perfect)", ylim=(len(tables[10_000]) - 0.5, -0.5))
    ax.grid(axis="y", color="0.9")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
