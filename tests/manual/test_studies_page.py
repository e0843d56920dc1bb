import re
import shutil

import pytest
import yaml

from tests.manual.support import typed
from tests.support.manual import blocks
from tests.support.runs import ROOT

PAGE = "docs/studies.md"
SETUP, *READERS = blocks(PAGE, "python")
STUDIES = ("misinformation", "other_side", "counter_speech")


def figures(text):
    return re.findall(r"\d+\.?\d*", text)


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_prints_the_figures_that_the_page_shows_and_quotes(name, server, tmp_path, monkeypatch, capsys):
    place = STUDIES.index(name)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "scenarios", "scenarios")
    file = tmp_path / f"scenarios/{name}.yaml"
    scenario = yaml.safe_load(file.read_text("utf-8")) | {"engine": {"shards": 0}}
    scenario["arms"].pop("prebunk", None)  # The page does not use it, and no arm depends on those beside it.
    if "model" in scenario:  # The figures are those of any model that writes no insult.
        server.answer = lambda body: "That seems fine to me."
        scenario |= {"model": server.model, "embeddings": server.embeddings}
    file.write_text(yaml.safe_dump(scenario, sort_keys=False), "utf-8")
    command = blocks(PAGE, "sh")[place].replace("\\\n", "")
    typed(command.replace("0.25, 0.5, ", "").replace("quarter, half, ", ""))  # One dose, for the time that each takes.
    capsys.readouterr()
    exec(SETUP + READERS[place], {})
    printed = capsys.readouterr().out
    assert printed == re.sub("(quarter|half), .*\n", "", blocks(PAGE, "text")[place])

    sentence = re.findall(r"(?:^> .*\n)+", (ROOT / PAGE).read_text("utf-8"), re.MULTILINE)[place].replace("\n> ", " ")
    quoted = re.findall(r"by ([\d.]+)[a-z ]* \(95% interval ([\d.]+) to ([\d.]+)", sentence)
    shown = [sorted(figures(line.rpartition(":")[2])) for line in printed.splitlines()]
    assert quoted and all(sorted(three) in shown for three in quoted)
