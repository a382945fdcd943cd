import ast
import re
from pathlib import Path

import sktre

LAYERS = ["comparison", "inference", "rounds", "plots", "trawl", "diagnostics", "summaries", "embeddings", "pipeline"]
LAYERS += ["estimators", "model", "trials", "sequential", "posterior"]
LAYERS += ["training", "factors", "likelihood", "parameters", "features", "sampling", "simulation"]
LAYERS += ["_network", "data"]
ROOT = Path(sktre.__file__).parent
MODULES = {path: ast.parse(path.read_text(encoding="utf-8")) for path in ROOT.rglob("*.py")}


def depth(name):
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def test_imports_point_one_way():
    """`Posterior` alone looks up, since users call `check` on it."""
    for path, module in MODULES.items():
        if path in (ROOT / "__init__.py", ROOT / "posterior" / "given.py"):
            continue
        own = path.relative_to(ROOT).parts[0].removesuffix(".py")
        for node in ast.walk(module):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("sktre"):
                assert depth(node.module.split(".")[1]) >= depth(own), f"{path} imports {node.module}"


def is_private(name):
    return isinstance(name, str) and re.fullmatch(r"(\w+\.)*_[a-zA-Z]\w*", name) is not None


def test_no_module_reaches_for_anothers_private_names():
    public_by_convention = {"_asdict", "_replace", "_getframe", "_repr_html_"}
    for path, module in MODULES.items():
        nodes = list(ast.walk(module))
        own = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
        own |= {node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)}
        for node in nodes:
            names = []
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) != "self":
                names = [node.attr]
            elif isinstance(node, ast.ImportFrom):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("getattr", "hasattr", "attrgetter"):
                names = [argument.value for argument in node.args if isinstance(argument, ast.Constant)]
            foreign = {name for name in names if is_private(name)} - own - public_by_convention
            assert not foreign, f"{path}:{node.lineno} reaches for {foreign}"
