"""Two generators with one seed give the same numbers, and so would tie together what should be independent."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[2]
GENERATORS = {"default_rng", "Random", "RandomState"}


def calls(tree, names):
    found = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [call for call in found if ast.unparse(call.func).rpartition(".")[2] in names]


def seeded_by_a_bare_seed(source):
    """A constant serves numerical methods, which are no part of a run's chance. A request's seed is a digest."""
    for function in ast.walk(ast.parse(source)):
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
            assigned = (node for node in ast.walk(function) if isinstance(node, ast.Assign))
            own = {"0", "request.seed"} | {ast.unparse(a.targets[0]) for a in assigned if calls(a.value, {"digest"})}
            for call in calls(function, GENERATORS):
                if not (calls(call, {"digest"}) or (call.args and ast.unparse(call.args[0]) in own)):
                    yield ast.unparse(call)


def test_every_generator_is_seeded_with_its_own_purpose():
    assert list(seeded_by_a_bare_seed("def f(seed): np.random.default_rng(seed)"))
    sources = [path for package in ("agents", "crawlers", "sim", "storage") for path in (ROOT / package).rglob("*.py")]
    assert [(path.name, call) for path in sources for call in seeded_by_a_bare_seed(path.read_text("utf-8"))] == []
