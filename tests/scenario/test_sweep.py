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


REMOVE = {"at": 1, "remove": {"words": "idiot"}}
ARMS = {
    "control": None,
    "listed": [{"hide_scores": True}, REMOVE],
    "single": REMOVE,
    "full": {"interventions": [REMOVE]},
    "twice": [REMOVE, REMOVE],
}


@pytest.mark.parametrize(
    "way", ["listed", "listed.1", "listed.interventions.1", "single", "single.0", "full", "twice.1"]
)
def test_a_sweep_reaches_into_one_arm_however_it_is_written(scenario, way):
    variants = load_variants({**scenario, "arms": ARMS, "sweep": {f"arms.{way}.remove.share": [0.2, 0.6]}})
    for dose, variant in zip((0.2, 0.6), variants.values(), strict=True):
        shares = [
            (name, step.remove.share) for name, arm in variant.arms.items() for step in arm.interventions if step.remove
        ]
        assert [pair for pair in shares if pair[1] != 1] == [(way.split(".")[0], dose)]


def test_a_key_gives_an_empty_arm_its_first_intervention(scenario):
    (variant,) = load_variants({**scenario, "arms": ARMS}, {"arms.control.feed": "new", "arms.control.at": 2}).values()
    assert [(step.at, step.feed) for step in variant.arms["control"].interventions] == [(2, "new")]


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("arms.lsted.remove.share", "no arm 'lsted'. Did you mean 'listed'"),
        ("arms.listed.share", r"one of: arms.listed.0 \(hide_scores\); arms.listed.1 \(at, remove\)"),
        ("arms.twice.remove.share", "2 of its entries have 'remove'"),
        ("arms.single.3.at", "one of: arms.single.0 "),
        ("arms.listed.remove.shar", "Did you mean 'share'"),
        ("arms.listed.hide_scores.at", "is True, which has no keys"),
    ],
)
def test_a_key_that_leads_nowhere_is_shown_the_way(scenario, key, words):
    with pytest.raises(InputError, match=words):
        load_variants({**scenario, "arms": ARMS}, {key: 1})
