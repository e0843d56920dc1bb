"""`train`, and its adapters in the studies."""

import asyncio
import json
import re
import shutil
from collections import Counter
from datetime import UTC, datetime

import polars as pl
import pytest

pytest.importorskip("trl")

import peft
import torch
import transformers
from polars.testing import assert_frame_equal

from agents.models import Request
from agents.models.local import adapted
from agents.models.local.generator import LocalChat
from agents.models.local.weights import ChatTemplate
from agents.persona.adapters import CONFIG, WEIGHTS, AdapterSet
from agents.settings.model import ModelSettings
from crawlers.importer import open_corpus
from sim import simulate
from sim.cli.export import export_sets
from sim.cli.train import training_scenario
from sim.training import fitting, trainer
from sim.training.folder import TrainingFolder
from storage.errors import InputError, RunStoppedError
from tests.support.corpus import START
from tests.support.runs import saved, threadsim
from tests.support.server import StandIn, prompt_of
from tests.support.tiny_model import write_tiny_model

ALL = ["sft", "dpo", "grpo"]


def train(scenario, out, overrides=None):
    return trainer.train(training_scenario(scenario, overrides), out)


def served(server, tiny, dump):
    """Three users, with the tiny model behind the stand-in's name."""
    return {
        "study": "imitation",
        "corpus": str(dump),
        "population": {"size": 3},
        "mind": {"appraiser": "none", "critic": "none"},
        "model": {**server.model, "tokenizer": str(tiny), "prompt_tokens": 380},
        "embeddings": server.embeddings,
        "imitation": {"samples": 6},
        "training": {
            "max_samples": 4,
            "heldout_samples": 3,
            "sft": {"learning_rate": 0.02, "batch_size": 2},
            "dpo": {"epochs": 1, "batch_size": 2},
            "grpo": {"max_steps": 1, "batch_size": 2, "generations": 2, "max_tokens": 6},
        },
        "engine": {"shards": 0},
    }


@pytest.fixture
def scenario(server, tiny, dump):
    return served(server, tiny, dump)


@pytest.fixture(scope="module")
def trained(tiny, dump, tmp_path_factory):
    """A folder with all three methods' adapters, and the requests that training them took."""
    out = tmp_path_factory.mktemp("trained")
    with StandIn() as server:
        train(served(server, tiny, dump), out, {"training.methods": ALL})
    return out, server.requests


def users_of(adapters):
    return json.loads((adapters / "adapters.json").read_text())["users"]


def table_of(folder):
    return pl.read_parquet(folder / "training.parquet")


def methods(folder, *names):
    return {"imitation.methods": ["persona", *({"name": n, "mind": {"adapters": str(folder / n)}} for n in names)]}


def serve(server, *sets):
    server.models += [user["name"] for adapters in sets for user in users_of(adapters)]


def test_each_user_gets_an_adapter_of_each_method(trained):
    out, requests = trained
    table = table_of(out)
    assert table.select("method", "agent_id", "steps").rows() == [
        (method, f"a{n}", steps) for method, steps in zip(ALL, (6, 2, 1), strict=True) for n in range(3)
    ]
    assert table["adapter"].n_unique() == 9
    assert table.filter(method="sft").select(pl.col("heldout_loss_after") < pl.col("heldout_loss_before")).min().item()
    assert table.filter(method="grpo")["objective_first"].is_between(1, 5).all()
    assert sum("response_format" not in request for request in requests) == 3 * 4


def test_only_the_train_split_is_trained_on(trained, dump):
    corpus = open_corpus([dump])
    train_ids = set(corpus.split("train").samples["sample_id"])
    assert all(set(user["sample_ids"]) <= train_ids for method in ALL for user in users_of(trained[0] / method))


def test_a_server_is_asked_for_each_agents_adapter_and_the_journal_tells_them_apart(
    trained, scenario, server, tmp_path
):
    out, _ = trained
    serve(server, out / "sft", out / "dpo")
    run = simulate(scenario, out=tmp_path / "run", overrides=methods(out, "sft", "dpo"))
    names = table_of(out).filter(pl.col("method") != "grpo")["adapter"]
    assert Counter(request["model"] for request in server.requests) == {"stand-in": 6, **dict.fromkeys(names, 2)}
    assert run["calls"]["call_id"].n_unique() == 18
    assert len({prompt_of(request) for request in server.requests}) == 6


def test_a_server_that_lacks_an_adapter_is_refused(trained, scenario, tmp_path):
    with pytest.raises(InputError, match="sft-a0-"):
        simulate(scenario, out=tmp_path / "run", overrides=methods(trained[0], "sft"))


def test_adapters_write_a_forum(trained, scenario, server, tmp_path, caplog):
    serve(server, trained[0] / "sft")
    forum = {"ticks": 3, "tick_minutes": 30, "activity": 1, "comment_rate": 1}
    overrides = {"study": "forum", "forum": forum, "population.size": 12, "mind.adapters": str(trained[0] / "sft")}
    simulate(scenario, out=tmp_path / "run", overrides=overrides)
    assert {request["model"] for request in server.requests} == set(server.models)
    assert "no adapter for 8 of the 11 personas" in caplog.text


def test_a_forums_adapters_learn_only_from_before_its_start(scenario, dump, tmp_path):
    start = datetime.fromtimestamp(START + 20 * 3600, UTC)
    forum = {"study": "forum", "forum.start": start, "mind.adapters": str(tmp_path / "sft"), "training.min_samples": 2}
    train(scenario, tmp_path, {**forum, "population.size": 2, "training.sft.max_steps": 2})
    past = set(open_corpus([dump]).before(start).split("train").samples["sample_id"])
    assert all(set() < set(user["sample_ids"]) <= past for user in users_of(tmp_path / "sft"))


async def test_a_local_batch_gives_each_request_its_own_adapter(trained, tiny, monkeypatch):
    monkeypatch.setattr(adapted, "_MOST_LOADED", 1)
    adapters = AdapterSet.read(trained[0] / "sft")
    template, chat = ChatTemplate(tiny), LocalChat(ModelSettings(name=str(tiny)))
    requests = [
        Request([{"role": "user", "content": "Post: frost " * n}], 10, 0, None, 0, adapter=adapters.adapter(user))
        for n, user in enumerate(adapters.users, 1)
    ]

    def by_peft_alone(request):
        model = peft.AutoPeftModelForCausalLM.from_pretrained(request.adapter.folder)
        ids = torch.tensor([template.ids(template.render(request.messages))])
        penalty = transformers.RepetitionPenaltyLogitsProcessor(1.1, ids.shape[1])
        written = model.generate(input_ids=ids, max_new_tokens=10, logits_processor=[penalty], eos_token_id=[0, 1])
        return template.tokenizer.decode(written[0, ids.shape[1] :].tolist()).strip()

    expected = [by_peft_alone(request) for request in requests]
    assert len(set(expected)) == 3
    assert [(await chat.complete(request)).text for request in requests] == expected
    assert [answer.text for answer in await asyncio.gather(*map(chat.complete, requests))] == expected


def test_a_shared_adapter_is_told_the_user(scenario, server, tmp_path):
    table = train(scenario, tmp_path / "out", {"training.shared": True, "training.sft.epochs": 1})
    assert table.select("agent_id", "samples", "steps").rows() == [(None, 12, 6)]
    serve(server, tmp_path / "out" / "sft")
    method = {"name": "sft", "mind": {"adapters": str(tmp_path / "out" / "sft")}}
    simulate(scenario, out=tmp_path / "run", overrides={"imitation.methods": [method]})
    told = {(r["model"], re.search(r"Your name is (User \d)", prompt_of(r))[1]) for r in server.requests}
    assert told == {(table["adapter"].item(), f"User {n}") for n in (1, 2, 3)}


def test_a_user_with_too_few_samples_is_skipped_counted_and_left_out_of_the_audit(scenario, server, dump, tmp_path):
    counts = open_corpus([dump]).split("train").samples["author_id"].value_counts()["count"]
    scenario["population"] = {}
    table = train(scenario, tmp_path / "out", {"training.min_samples": counts.max(), "training.sft.max_steps": 1})
    skipped = (counts < counts.max()).sum()
    assert json.loads((tmp_path / "out" / "training.json").read_text())["skipped_users"] == skipped == 12 - len(table)
    serve(server, tmp_path / "out" / "sft")
    run = simulate(scenario, out=tmp_path / "run", overrides=methods(tmp_path / "out", "sft"))
    assert set(run["imitations"]["agent_id"]) == set(table["agent_id"])
    with pytest.raises(InputError, match=f"training.min_samples: .* the most is {counts.max()}"):
        train(scenario, tmp_path / "none", {"training.min_samples": 1000})


def test_an_adapter_of_another_base_model_is_refused(trained, scenario, tmp_path):
    other = write_tiny_model(tmp_path / "other", seed=1)
    for model in ({"name": str(other)}, {**scenario["model"], "tokenizer": "estimate"}):
        with pytest.raises(InputError, match="was trained on the base model"):
            simulate({**scenario, "model": model}, out=tmp_path / "run", overrides=methods(trained[0], "sft"))


def test_an_audit_on_samples_that_were_trained_on_is_refused(trained, scenario, server, tmp_path):
    overrides = {**methods(trained[0], "sft"), "imitation.split": "depth", "imitation.samples": 200}
    with pytest.raises(InputError, match="samples that this audit would test it on"):
        simulate(scenario, out=tmp_path / "run", overrides={**overrides, "population.size": None})
    assert not server.requests


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "a1" / WEIGHTS).write_bytes(b"other"), "has changed since it was trained"),
        (lambda folder: (folder / "a1" / CONFIG).unlink(), "is missing"),
        (lambda folder: (folder / "adapters.json").unlink(), "not a set of adapters"),
        (lambda folder: (folder / "adapters.json").write_text('{"format_version": 1}'), "is damaged"),
        (lambda folder: (folder / "adapters.json").write_text('{"format_version": 2}'), "Upgrade Threadsim"),
    ],
)
def test_a_damaged_set_is_refused(trained, scenario, tmp_path, damage, message):
    damage(shutil.copytree(trained[0] / "sft", tmp_path / "sft"))
    with pytest.raises(InputError, match=message):
        simulate(scenario, out=tmp_path / "run", overrides=methods(tmp_path, "sft"))


def test_a_folder_takes_further_methods_but_no_other_settings(scenario, tmp_path):
    scenario["population"]["size"] = 1
    first = train(scenario, tmp_path)
    for key, value in {"training.rank": 4, "training.sft.epochs": 1, "population.seed": 3}.items():
        with pytest.raises(InputError, match="holds adapters of other settings"):
            train(scenario, tmp_path, {key: value})
    further = {"training.methods": "grpo", "training.grpo.reward": "similarity"}
    both = train(scenario, tmp_path, further)
    assert both["method"].to_list() == ["sft", "grpo"]
    assert_frame_equal(both.head(1), first)


@pytest.mark.parametrize(("method", "message"), [("dpo", "no usable answer"), ("grpo", "no usable score")])
def test_a_model_that_never_answers_gives_an_error_and_no_adapter(scenario, server, tmp_path, method, message):
    server.answer = lambda body: ""
    with pytest.raises(InputError, match=message):
        train(scenario, tmp_path, {"training.methods": method})
    assert not (tmp_path / method).exists()


def test_exporting_a_training_folder_gives_the_pairs_that_dpo_saw(scenario, server, tmp_path):
    train(scenario, tmp_path, {"training.methods": "dpo", "population.size": 1})
    _, preference = export_sets(tmp_path, tmp_path / "export")
    exported = [json.loads(line)["sample_id"] for line in preference.read_text().splitlines()]
    assert exported == users_of(tmp_path / "dpo")[0]["sample_ids"]
    assert len(server.requests) == 4


def test_an_interrupted_job_goes_on_from_its_checkpoint(trained, scenario, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", 0)
    keep, kept = TrainingFolder.keep_checkpoint, []

    def keep_until_stopped(folder, course, files):
        keep(folder, course, files)
        kept.append(course.agent_id)
        if len(kept) == 8:
            raise RunStoppedError("Stopped.")

    monkeypatch.setattr(TrainingFolder, "keep_checkpoint", keep_until_stopped)
    with pytest.raises(RunStoppedError):
        train(scenario, tmp_path)
    assert table_of(tmp_path)["agent_id"].to_list() == ["a0"]
    assert_frame_equal(train(scenario, tmp_path), table_of(trained[0]).filter(method="sft"))
    assert Counter(kept) == {"a0": 5, "a1": 5, "a2": 5}


def test_ray_tasks_train_the_same_adapters(trained, scenario, tmp_path):
    options = ("--set", "engine.shards=1", "--set", "training.methods=[sft, grpo]", "--out", tmp_path / "out")
    done = threadsim("train", saved(scenario, tmp_path), *options)
    assert done.returncode == 0, done.stderr
    assert "Skipped: 0" in done.stderr and str(tmp_path / "out" / "grpo") in done.stdout
    ours, theirs = table_of(tmp_path / "out"), table_of(trained[0]).filter(pl.col("method") != "dpo")
    assert_frame_equal(ours.drop("adapter"), theirs.drop("adapter"), abs_tol=1e-3)
