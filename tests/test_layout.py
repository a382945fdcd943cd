import ast
from pathlib import Path

import sktre

LAYERS = ["plots", "diagnostics", "trawl", "summaries", "embeddings", "pipeline", "_steps", "estimators", "posterior"]
LAYERS += ["training", "factors", "parameters", "features", "sampling", "simulation", "data"]


def depth(name):
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def test_imports_point_one_way():
    root = Path(sktre.__file__).parent
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        own = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("sktre"):
                assert depth(node.module.split(".")[1]) >= depth(own), f"{path} imports {node.module}"
