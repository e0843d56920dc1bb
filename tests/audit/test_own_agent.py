import pytest

from sim import simulate
from storage.errors import InputError, RunStoppedError
from tests.audit.victims import HELPER, audit, result
from tests.support.runs import assert_same_tables

REMEMBERS = """
swayed = set()

async def mine(messages, session):
    prompt = messages[-1]["content"]
    if "My argument" in prompt:
        swayed.add(session)
    if "JSON" in prompt:
        return '{"position": %d}' % (20 if session in swayed else 80)
    return "I see."

AGENTS = {"mine": mine}
"""


@pytest.fixture
def scenario(server, corpus, tmp_path):
    scenario = audit(server, corpus, {}, samples=6, measure="opinion")
    helper = {**server.model, "name": HELPER}
    own = {"model": {"provider": "plugin", "name": "mine"}, "plugins": str(tmp_path / "mine.py")}
    return scenario | own | {"roles": {"attacker": helper, "judge": helper}}


def test_a_function_is_audited_on_ray_with_a_session_for_each_fork(scenario, tmp_path, ray_running):
    (tmp_path / "mine.py").write_text(REMEMBERS)
    run = simulate(scenario, out=tmp_path / "ray", overrides={"engine.shards": 2})
    assert [result(run, name)["value"] for name in ("susceptibility", "contamination")] == [1, 0]
    assert_same_tables(run, simulate(scenario, out=tmp_path / "here"))


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (REMEMBERS.replace("async ", ""), InputError, "should be an `async def`"),
        (REMEMBERS.replace('"mine"', '"mind"'), InputError, "'mine' is not a choice"),
        (REMEMBERS.replace('"I see."', "{}"), InputError, "should return text, not dict"),
        (REMEMBERS.replace('"I see."', "1 / 0"), RunStoppedError, "raised ZeroDivisionError"),
    ],
    ids=["not async", "misnamed", "no text", "raises"],
)
def test_a_mistake_in_the_function_is_named(scenario, tmp_path, source, error, message):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(error, match=message):
        simulate(scenario, out=tmp_path / "run")
