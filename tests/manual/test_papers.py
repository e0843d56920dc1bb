"""Runs the commands for the four papers' tables that need no training, at a small size."""

import re
import shlex

import pytest

from sim import simulate
from sim.scenario.loading import parse_assignments
from tests.support.corpus import write_dump
from tests.support.runs import ROOT

SMALL = {
    "runs/imitation": {"imitation.samples": 4, "imitation.scorers": ["rouge", "judge"], "population.min_comments": 3},
    "runs/coherence": {"coherence.turns": 1, "seeds": [204]},
    "runs/psyplay": {"population.size": 8, "dialogue.pairs": 4, "dialogue.turns": 1},
}
NOT_RUN = {"bertscore", "n1", "n2", "asr", "net_asr", "label_agreement"}
NO_METRICS = {"group_by", "instrument", "variant", "method", "metrics", "persona", "length", "set", "trait"}
ARMS = {"static", "state", "full"}


def commands(section, server):
    model = re.search("MODEL='(.*)'", section)[1].replace("http://127.0.0.1:8000/v1", server.url)
    for line in re.findall(r"^threadsim run (.*)", section.replace("\\\n", ""), re.MULTILINE):
        if "adapters" not in line:
            yield [word.replace("$MODEL", model) for word in shlex.split(line)]


def run(words, server):
    def given(flag):
        return [value for name, value in zip(words[1::2], words[2::2], strict=True) if name == flag]

    (out,) = given("--out")
    quick = {"embeddings": server.embeddings, "engine.shards": 0, **SMALL.get(out, {})}
    scenario = ROOT / words[0] if words[0].startswith("scenarios") else words[0]
    return simulate(scenario, out=out, overrides=parse_assignments(given("--set")) | quick, reuse=given("--from"))


@pytest.mark.parametrize("page", ["imitation", "coherence", "dialogue", "characters"])
def test_a_papers_commands_give_the_metrics_that_the_page_names(page, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server.models = ["my-model", "my-judge", "another-judge"]
    write_dump(tmp_path / "data/my-community", authors=4, posts=8, comments_each=4)
    section = (ROOT / f"docs/{page}.md").read_text("utf-8").split("\n## The paper\n")[1]
    examples = dict(re.findall(r"```(yaml|python)\n(.*?)```", section, re.DOTALL))
    (tmp_path / "imitation.yaml").write_text(examples.get("yaml", ""))
    metrics, *_ = [run(words, server)["metrics"] for words in commands(section, server)]
    table = section.split("| In the paper |")[1].split("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", table)) - NOT_RUN - NO_METRICS - ARMS <= set(metrics["metric"])
    assert set(re.findall(r"`([\w ]+ in the test set)`", table)) <= set(metrics["group_by"])
    if page == "coherence":
        exec(examples["python"], printed := {"print": lambda table: printed.update(table=table)})
        assert printed["table"].shape == (5, 4)
