"""Run the Python blocks of pages of the manual, and keep their pictures: `python run_page.py FOLDER PAGE ...`."""

import contextlib
import re
import sys
from pathlib import Path


def run_page(page: Path, folder: Path) -> None:
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    namespace = {"__name__": "__main__"}
    with contextlib.chdir(folder):
        for block in blocks:
            exec(compile(block, str(page), "exec"), namespace)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        run_page(Path(name), Path(sys.argv[1]))
