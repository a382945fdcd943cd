"""Write a benchmark's table into the manual, between the lines `<!-- table NAME -->` and `<!-- end -->`."""

import re
from pathlib import Path

import pandas as pd

DOCS = Path(__file__).parents[1] / "docs"


def figure(value: float) -> str:
    """Two significant digits."""
    return f"{float(f'{value:.2g}'):,g}"


def publish(name: str, table: pd.DataFrame, is_whole: bool = True) -> None:
    """Print `table`, whose cells are text. It also replaces the manual's, unless it is from a partial run."""
    cells = table.reset_index(names=[label or "" for label in table.index.names], allow_duplicates=True)
    header, *rows = ("| " + " | ".join(map(str, row)) + " |" for row in [cells.columns, *cells.to_numpy()])
    text = "\n".join([header, "|" + "---|" * cells.shape[1], *rows])
    print(text, end="\n\n", flush=True)
    if not is_whole:
        return
    place = re.compile(f"(<!-- table {re.escape(name)} -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in DOCS.glob("*.md"):
        written, count = place.subn(lambda match: f"{match[1]}\n{text}\n\n{match[2]}", page.read_text(encoding="utf-8"))
        if count:
            page.write_text(written, encoding="utf-8")
            return
    raise LookupError(f"No page in {DOCS} has a place for the table {name!r}.")
