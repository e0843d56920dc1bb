import pytest

from sim import InputError, simulate
from sim.scenario.loading import load_variants


def test_each_variant_equals_its_own_run(scenario, tmp_path):
    scenario["forum"]["ticks"] = 3
    sweep = {"forum.feed": ["hot", "new"], "mind": {"voice": ["persona", "few_shot"]}, "seeds": [1, 2]}
    run = simulate({**scenario, "sweep": sweep}, out=tmp_path / "sweep")
    assert len(run.info["variants"]) == run["metrics"]["variant"].n_unique() == 4
    changes = {"forum.feed": "new", "mind.voice": "persona", "seeds": [1, 2]}
    alone = simulate(scenario, out=tmp_path / "alone", overrides=changes)
    for table in ("comments", "states", "agents", "metrics"):
        part = run[table].filter(variant="forum.feed=new, mind.voice=persona")
        assert part.drop("variant").equals(alone[table].drop("variant"))


def test_a_key_that_only_the_sweep_gives_counts_as_given(scenario):
    del scenario["model"]["name"]
    variants = load_variants({**scenario, "sweep": {"model.name": ["big", "small"]}})
    assert {name: s.model.name for name, s in variants.items()} == {
        "model.name=big": "big",
        "model.name=small": "small",
    }


def test_setting_a_swept_key_ends_its_sweep(scenario):
    variants = load_variants({**scenario, "sweep": {"forum.ticks": [1, 2]}}, {"forum.ticks": 9})
    assert [(name, s.forum.ticks) for name, s in variants.items()] == [("base", 9)]


def test_another_sweep_is_another_run(scenario, tmp_path):
    simulate({**scenario, "sweep": {"forum.ticks": [1, 2]}}, out=tmp_path / "run")
    with pytest.raises(InputError, match="another scenario"):
        simulate({**scenario, "sweep": {"forum.ticks": [1, 3]}}, out=tmp_path / "run")


@pytest.mark.parametrize(
    ("sweep", "words"),
    [
        ({"forum.tiks": [1, 2]}, "ticks"),
        ({"forum.ticks": 3}, "list of values"),
        ({"forum.ticks": [3, 3]}, "twice"),
        ({"engine.shards": [1, 2]}, "cannot be swept"),
        (["forum.ticks"], "keys with lists"),
    ],
)
def test_a_bad_sweep_is_refused(scenario, sweep, words):
    with pytest.raises(InputError, match=words):
        load_variants({**scenario, "sweep": sweep})
