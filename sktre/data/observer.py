"""The one path from what a user holds to what the factors read.

x  →  schema  →  a pipeline's steps  →  reader: numbers, or an embedding's output  →  features
"""

from dataclasses import replace
from typing import Any, Protocol, Self

import numpy as np

from sktre._saving import learned
from sktre.data.lookalike import Lookalike
from sktre.data.schema import Schema, as_observed
from sktre.data.series import unpadded
from sktre.data.steps import through
from sktre.data.validation import as_rows, finite_rows, is_plain_array


class Reader(Protocol):
    """The end of the path."""

    def __call__(self, x: Any, name: str) -> Any:
        """One row of features for each row of `x`, with NaN for a failed run."""

    def feature_names(self, names: list[str] | None) -> list[str] | None:
        """The names of the features, given those of the columns of x."""


@learned("number_reader")
class NumberReader:
    """Rows as numbers, through a trained `embedding` if there is one."""

    embedding: Any = None

    def __call__(self, x: Any, name: str) -> Any:
        if self.embedding is None:
            return as_numeric_rows(x, name, None)
        return self.embedding(as_numeric_rows(x, name, self.embedding.module))

    def feature_names(self, names: list[str] | None) -> list[str] | None:
        return names if self.embedding is None else None


def as_numeric_rows(x: Any, name: str, module: Any) -> Any:
    """`x` as an array with at least two axes or, for an embedding's `module`, as a list of unequal rows."""
    rows = x if is_plain_array(x) else as_rows(x, name)
    if isinstance(rows, list) and module is None:
        raise ValueError(
            f"The rows of {name} differ in length. Pass an embedding, or summarise them first, "
            "for example with sktre.summaries.SeriesSummary in a sktre.Pipeline."
        )
    if not isinstance(rows, list) and rows.ndim < 2:
        rows = rows.reshape(-1, 1)
    takes_lengths = getattr(module, "takes_lengths", False)
    if takes_lengths and len(rows) and rows[0].ndim == 1 and not finite_rows(rows).all():
        return [row if np.isnan(row).all() else unpadded(row) for row in rows]
    return rows


@learned("observer")
class Observer:
    """Checks rows against `schema`, transforms them by `steps`, and hands them to `reader`, which may be another."""

    schema: Schema | None
    reader: Reader
    steps: tuple[Any, ...] = ()
    lookalike: Lookalike | None = None

    def __call__(self, x: Any, name: str) -> Any:
        return self.reader(self.transform(x, name), name)

    def transform(self, x: Any, name: str) -> Any:
        """`x` after the steps."""
        if self.schema is None:  # nothing was fitted, or the steps were fitted elsewhere
            return through(self.steps, as_observed(x)) if self.steps else x
        x = self.schema.conform(x, name)
        return through(self.steps, self.schema.with_types(x)) if self.steps else x

    def refuse_theta(self, x: Any) -> None:
        if self.lookalike is not None and self.schema is not None and np.size(x) > 1:
            self.lookalike.refuse_theta(self.schema.conform(x, "x"))

    def for_lengths_of(self, x: Any) -> Self:
        """The same path, for rows that are as long as those of `x`."""
        assert self.schema is not None
        x = self.schema.conform(x, "x", any_length=True)
        found = Schema.of(x, self.schema.is_series)
        names = self.schema.names if found.shape == self.schema.shape else found.names
        return replace(self, schema=replace(self.schema, shape=found.shape, lengths=found.lengths, names=names))

    def feature_names(self, names: list[str] | None = None) -> list[str] | None:
        if self.schema is not None and self.schema.labels:
            names = [str(label) for label in self.schema.labels]
        try:
            for step in self.steps:
                names = list(step.get_feature_names_out(names))
        except AttributeError, ValueError:  # a step that does not name its output
            names = None
        return self.reader.feature_names(names)
