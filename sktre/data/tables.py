"""Labels: every labelled container becomes a pandas table here, and is matched by its labels.

pandas numbers the rows and columns of a table that was given no labels. Those numbers are positions, not labels.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from sktre.data.messages import brief

type Labels = tuple[Any, ...]
type AxisLabels = tuple[tuple[Any, Labels], ...]  # for each labelled axis of a row, its name and its labels


def as_table(values: Any) -> Any:
    """A table of any library, a dict of columns or a list of records, in pandas. Anything else passes as is."""
    if isinstance(values, pd.DataFrame | pd.Series | float | int | None) or sparse.issparse(values):
        return values
    if isinstance(values, np.ndarray | np.void):
        return _from_columns({name: values[name] for name in values.dtype.names}) if values.dtype.names else values
    if _is_record(values):
        return _from_columns(_as_mapping(values))
    if isinstance(values, list | tuple):
        return pd.DataFrame([_as_mapping(row) for row in values]) if _are_records(values) else values
    frame = nw.from_native(values, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(frame, nw.Series):
        return frame.to_numpy()
    if isinstance(frame, nw.DataFrame):
        return _from_columns({name: frame[name].to_numpy() for name in frame.columns})
    is_flat = getattr(values, "ndim", 2) <= 2
    return values.to_pandas() if is_flat and hasattr(values, "to_pandas") else values


def _from_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    # A Series stays one, so that pandas aligns its rows.
    return pd.DataFrame({k: v if isinstance(v, pd.Series) else np.atleast_1d(v) for k, v in columns.items()})


def _is_record(values: Any) -> bool:
    is_named_tuple = isinstance(values, tuple) and hasattr(values, "_asdict")
    return is_named_tuple or isinstance(values, Mapping)


def _as_mapping(record: Any) -> dict[Any, Any]:
    return record._asdict() if isinstance(record, tuple) else dict(record)  # type: ignore[attr-defined]


def _are_records(rows: Sequence[Any]) -> bool:
    if not rows:
        return False
    if not isinstance(first := rows[0], pd.Series):
        return all(map(_is_record, rows))
    labels = set(first.index)
    has_same_labels = all(isinstance(row, pd.Series) and set(row.index) == labels for row in rows)
    return has_same_labels and len(labels) == len(first)


def are_positions(labels: Sequence[Any] | pd.Index) -> bool:
    """Whether these are 0, 1, 2, ..., as pandas numbers what has no labels."""
    return pd.Index(labels, tupleize_cols=False).equals(pd.RangeIndex(len(labels)))


def has_labels(values: Any) -> bool:
    return isinstance(values, pd.DataFrame) and not are_positions(values.columns)


def column_names(values: Any) -> list[str] | None:
    """The labels of a table's columns as text, if it has any."""
    return [str(label) for label in values.columns] if has_labels(values) else None


def match_columns(values: Any, labels: Sequence[Any] | None, name: str) -> Any:
    """Put a table, or one labelled row, in the order of `labels`. Anything else passes as is."""
    values = as_table(values)
    is_row = isinstance(values, pd.Series) and labels is not None and len(values) == len(labels)
    if labels is None or not (is_row or isinstance(values, pd.DataFrame)):
        return values
    given = list(values.index if is_row else values.columns)
    if given == list(labels):
        return values
    # Compared as text, since a file does not keep 2020 and "2020" apart.
    found = [str(label) for label in given]
    wanted = [str(label) for label in labels]
    if sorted(found) == sorted(wanted) and len(set(found)) == len(found):
        position = {label: j for j, label in enumerate(found)}
        return values.take([position[label] for label in wanted], axis=values.ndim - 1)
    are_names = all(isinstance(label, str) for label in (*given, *labels))
    if are_positions(given) or are_positions(labels) or (not are_names and set(found).isdisjoint(wanted)):
        return values
    missing = [label for label in wanted if label not in found]
    extra = [label for label in found if label not in wanted]
    raise ValueError(
        f"{name} must have the columns {brief(wanted)}, each once; missing: {brief(missing)}, "
        f"unexpected: {brief(extra)}. Rename them, or pass an array in that order."
    )


def align_rows(theta: Any, x: Any) -> Any:
    """`x` in the order of the rows of `theta`, where both label their rows."""
    if not all(isinstance(table, pd.DataFrame | pd.Series) for table in (theta, x)):
        return x
    wanted = theta.index
    found = x.index
    if len(wanted) != len(found) or wanted.equals(found):
        return x
    shared = wanted.isin(found)
    is_same_set = shared.all() and found.isin(wanted).all()
    # A table that was made afresh has positions, which may or may not be meant as the other's labels.
    has_positions = are_positions(wanted) or are_positions(found)
    if not shared.any() or (has_positions and not is_same_set):
        return x
    if is_same_set and wanted.is_unique and not has_positions:
        return x.loc[wanted]
    raise ValueError(
        f"theta and x label their rows differently: {brief(wanted[:4].tolist())}... and {brief(found[:4].tolist())}... "
        "If the labels say which rows belong together, pass x.loc[theta.index]. If the rows are already in step, "
        "pass both after reset_index(drop=True)."
    )


def are_tables(rows: Any) -> bool:
    """Whether each row is a labelled table of its own, such as times by channels."""
    return isinstance(rows, list | tuple) and len(rows) > 0 and all(map(has_labels, rows))


def axis_labels(x: Any) -> AxisLabels:
    """The labels within rows that have several axes: those of xarray, or the columns of a table per row."""
    if are_tables(x):
        return ((None, tuple(x[0].columns.tolist())),)
    if not hasattr(x, "dims"):
        return ()
    return tuple((dim, tuple(x[dim].to_index().tolist())) for dim in x.dims[1:])


def match_axes(x: Any, axes: AxisLabels, name: str) -> Any:
    """Put rows with several axes, or one such row, in the layout of `axes`."""
    last_labels = axes[-1][1]
    if are_tables(x):
        return [match_columns(row, last_labels, name).to_numpy() for row in x]
    names = [dim for dim, _ in axes]
    if hasattr(x, "dims") and set(names) <= set(x.dims):
        x = x.transpose(..., *names)
        for dim, labels in axes:
            positions = pd.DataFrame([range(x.sizes[dim])], columns=x[dim].to_index())
            x = x.isel({dim: match_columns(positions, labels, name).to_numpy()[0]})
        return x.to_numpy()
    return match_columns(x, last_labels, name)
