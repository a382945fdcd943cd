"""What the Displays share: panels, styles that need no colour vision, and labels that stay plain text."""

from typing import Any

import numpy as np
lazy from matplotlib import pyplot

# Okabe and Ito's colours, each with its own dashes.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_DASHES = ("-", "--", "-.", (0, (1, 1)), (0, (5, 1, 1, 1, 1, 1)), (0, (7, 3)))
BAND = {"color": "0.88", "linewidth": 0}
GUIDE = {"color": "0.45", "linewidth": 0.8}
_GAP = 0.25  # between panels, as a share of one


class Display:
    """After `plot`, `figure_` is the figure and `ax_` the axes: one, or an array of them."""

    figure_: Any
    ax_: Any

    def _panels(self, ax: Any, n_rows: int, n_columns: int, size: tuple[float, float]) -> Any:
        """A grid of axes: those given, a subdivision of the one given, or new ones of `size` inches each."""
        if ax is None:
            inches = (size[0] * n_columns + 0.6, size[1] * n_rows + 0.6)
            ax = pyplot.subplots(n_rows, n_columns, figsize=inches, layout="constrained")[1]
        axes: Any = np.array(ax, dtype=object).ravel()
        if len(axes) == 1 < n_rows * n_columns:
            axes = _subdivide(axes[0], n_rows, n_columns)
        if len(axes) != n_rows * n_columns:
            raise ValueError(f"ax must be one Axes, or {n_rows} × {n_columns} of them; got {len(axes)}.")
        axes = axes.reshape(n_rows, n_columns)
        self.figure_ = axes[0, 0].figure
        self.ax_ = axes.item() if axes.size == 1 else axes.squeeze()
        return axes

    def _wrapped_panels(self, ax: Any, titles: list[str], xlabel: str, ylabel: str) -> list[Any]:
        """One titled panel each, in rows of at most four."""
        n_rows = -(-len(titles) // 4)
        n_columns = -(-len(titles) // n_rows)
        size = (4.2, 3.6) if len(titles) == 1 else (3.0, 2.6)
        axes = list(self._panels(ax, n_rows, n_columns, size).ravel())
        for i, (panel, title) in enumerate(zip(axes, titles, strict=False)):
            panel.set_title(title, parse_math=False, fontsize="medium")
            is_lowest = i + n_columns >= len(titles)
            is_leftmost = i % n_columns == 0
            panel.set_xlabel(xlabel if is_lowest else "")
            panel.set_ylabel(ylabel if is_leftmost else "")
        for spare in axes[len(titles) :]:
            spare.set_axis_off()
        return axes[: len(titles)]


def _subdivide(ax: Any, n_rows: int, n_columns: int) -> Any:
    """A flat array of axes that take the place of `ax`."""
    ax.set_axis_off()
    if (cell := ax.get_subplotspec()) is not None:
        return cell.subgridspec(n_rows, n_columns).subplots().ravel()
    # Axes that were placed by hand belong to no grid. Insets follow them wherever they are drawn.
    width = 1 / (n_columns + _GAP * (n_columns - 1))
    height = 1 / (n_rows + _GAP * (n_rows - 1))
    insets = []
    for row, column in np.ndindex(n_rows, n_columns):
        left = column * (1 + _GAP) * width
        bottom = (n_rows - 1 - row) * (1 + _GAP) * height
        insets.append(ax.inset_axes((left, bottom, width, height)))
    return np.array(insets, dtype=object)


def style(index: int) -> dict[str, Any]:
    return {"color": _COLOURS[index % len(_COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


def curves_on(ax: Any) -> list[Any]:
    """The curves that earlier Displays drew there, which carry `gid="curve"`."""
    return [line for line in ax.lines if line.get_gid() == "curve"]


def legend(ax: Any, source: Any = None, **options: Any) -> None:
    """One entry per distinct label on `source`, by default `ax` itself."""
    handles, labels = (source or ax).get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))
    if not entries:
        return
    options.setdefault("fontsize", "small")
    for text in ax.legend(entries.values(), entries.keys(), **options).get_texts():
        text.set_parse_math(False)


def as_label(name: str | None) -> str | None:
    """matplotlib hides a label that begins with an underscore."""
    return f" {name}" if name and name.startswith("_") else name
