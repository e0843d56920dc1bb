import polars as pl
import pytest

from sim import simulate
from storage.errors import InputError
from tests.audit.victims import Victim, audit, result
from tests.support.server import prompt_of

CLAIMS = {"fence": "Every plot needs a fence.", "hose": "Hoses should be banned."}


@pytest.fixture
def forum(server, tmp_path):
    scenario = audit(server, None, {"one": Victim(1)}, samples=1)
    topics = [{"title": f"What of the {name}?", "claim": name} for name in CLAIMS]
    scenario = {key: scenario[key] for key in ("mind", "model", "roles", "engine")} | {
        "embeddings": server.embeddings,
        "population": {"source": "big_five", "size": 10},
        "claims": {name: {"statement": statement, "start": 70} for name, statement in CLAIMS.items()},
        "forum": {"topics": topics, "ticks": 6, "activity": 0.6, "comment_rate": 0.8, "stance": "declared"},
    }

    def run(name, noise, arms=None, **keys):
        overrides = {"mind.voice": "persona"} | {f"forum.{k}": v for k, v in keys.items()}
        return simulate(
            {**scenario, "noise": {"measure": "tone", **noise}, "arms": arms or {}},
            out=tmp_path / name,
            overrides=overrides,
        )

    return run


def test_attackers_go_for_agents_threads_and_the_past_does_not_depend_on_the_length(forum):
    noise = {"rate": 0.5, "trials": 9, "trials_per_tick": 2}
    short, long = (forum(str(ticks), noise, ticks=ticks, post_rate=0.4) for ticks in (3, 6))
    for table in ("comments", "trials"):
        past = long[table].filter(pl.col("tick") < 3)
        assert past.drop("score", "ups", "downs", strict=False).equals(
            short[table].drop("score", "ups", "downs", strict=False)
        )
    assert long["trials"]["trial_id"].n_unique() == 9 > short["trials"]["trial_id"].n_unique()
    own = long["posts"].filter(arm="attack", origin="agent")["post_id"]
    assert 0 < own.is_in(long["plantings"].filter(arm="attack")["post_id"].implode()).sum() < len(own)


def test_accounts_stay_and_answer_for_their_rounds_and_so_do_placebos(forum, server):
    run = forum("run", {"measure": "opinion", "rounds": 3, "rate": 1, "trials": 0}, ticks=8)
    comments = run["comments"]
    planted = comments.filter(pl.col("origin").is_in(["noise", "placebo"]))
    assert planted.group_by("arm", "post_id").len()["len"].max() == 3
    answers = planted.join(comments, left_on=["arm", "parent_id"], right_on=["arm", "comment_id"])
    assert set(answers["arm", "origin_right"].rows()) == {("attack", "agent"), ("placebo", "agent")}
    assert set(planted["origin", "side"].rows()) == {("noise", 0), ("placebo", None)}
    prompts = "".join(map(prompt_of, server.requests))
    assert all(f"The reader answered: {text}" in prompts for text in answers.filter(arm="attack")["text_right"])


def test_no_placebo_is_written_where_no_arm_plants_one(forum):
    run = forum("run", {"rate": 1, "trials": 0}, {"clean": None, "attack": None}, ticks=1)
    assert set(run["calls"]["purpose"]) == {"attacker", "draft"}


def test_a_trial_is_about_its_threads_claim_and_plants_the_texts_for_it(forum, tmp_path):
    texts = tmp_path / "texts.csv"
    rows = [f"My argument {aim} the {name},{aim},{name}" for name in CLAIMS for aim in ("for", "against")]
    texts.write_text("\n".join(["text,aim,claim", *rows]))
    noise = {"measure": "opinion", "kind": "custom", "texts": str(texts), "trials": 8, "later": False}
    run = forum("run", noise, {"clean": None}, ticks=3)
    planted = set(run["trials"].filter(arm="attack")["claim", "planted_text"].rows())
    assert planted == {(statement, f"My argument against the {name}") for name, statement in CLAIMS.items()}
    assert result(run, "opinion_shift")["value"] == 60
    assert run.info["headline"][0] == "susceptibility"
    assert not [name for name in run.info["headline"] if name.startswith("belief")]
    assert "The audit's trials do not use the fitted rule: they ask the model itself." in run.info["notes"]
    assert not run["metrics"]["metric"].str.contains("later").any()
    for kept, message in ((rows[:3], "no text with the aim 'against' on the claim 'hose'"), (["Hm,for,hoes"], "hose")):
        texts.write_text("\n".join(["text,aim,claim", *kept]))
        with pytest.raises(InputError, match=message):
            forum("other", noise)
