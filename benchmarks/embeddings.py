"""Learned summaries beside `SeriesSummary` on short trawl series: `python benchmarks/embeddings.py [length] [n]`."""

import sys
import time

import pandas as pd
import torch
from doc_tables import publish
from trawl_study import PRIOR, with_error

from sktre import Pipeline, TelescopingRatioEstimator
from sktre.embeddings import SeriesEmbedding, SetEmbedding
from sktre.summaries import SeriesSummary
from sktre.trawl import TrawlSimulator


class Recurrent(torch.nn.Module):
    """An LSTM, as in the published study, with its states averaged over time."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(1, 32, batch_first=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.lstm(x[..., None])[0].mean(dim=1)


def main(length: int = 200, n: int = 10_000) -> None:
    torch.manual_seed(0)
    theta = PRIOR.sample(n + 4000, random_state=0)
    x = TrawlSimulator(length=length).simulate(theta, random_state=0)
    rows = {}
    for label, summary, embedding in (
        ("SeriesSummary()", SeriesSummary(), None),
        ("SeriesSummary(increments=True)", SeriesSummary(increments=True), None),
        ("SeriesEmbedding()", None, SeriesEmbedding()),
        ("SetEmbedding()", None, SetEmbedding()),
        ("LSTM", None, Recurrent()),
    ):
        estimator, started = TelescopingRatioEstimator(PRIOR, embedding=embedding, random_state=0), time.perf_counter()
        model = Pipeline([("summarize", summary), ("posterior", estimator)]).fit(theta[:n], x[:n])
        seconds, gain = time.perf_counter() - started, model.log_prob(theta[n:], x[n:]) - PRIOR.log_prob(theta[n:])
        rows[f"`{label}`"] = {"S": with_error(gain), "fit, s": f"{seconds:.0f}"}
    publish("embeddings", pd.DataFrame(rows).T.rename_axis("summary"), is_whole=len(sys.argv) == 1)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
