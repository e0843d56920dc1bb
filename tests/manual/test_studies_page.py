import re
import shutil

import yaml

from tests.manual.support import typed
from tests.support.manual import blocks
from tests.support.runs import ROOT

PAGE = "docs/studies.md"
# An arm's figures do not depend on the arms beside it, so those that the page's sentences do not quote are not run.
NOT_RUN = ("prebunk", "engagement", "friends", "bridging")
SMALL = ("--set", "population.size=30", "--set", "forum.ticks=6", "--set", "forum.activity=0.5")


def test_both_studies_print_the_figures_that_the_page_shows_and_quotes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "scenarios", "scenarios")
    for name in ("misinformation", "polarisation"):
        file = tmp_path / f"scenarios/{name}.yaml"
        scenario = yaml.safe_load(file.read_text("utf-8"))
        scenario["arms"] = {arm: steps for arm, steps in scenario["arms"].items() if arm not in NOT_RUN}
        file.write_text(yaml.safe_dump(scenario, sort_keys=False), "utf-8")
    for line in "".join(blocks(PAGE, "sh")).splitlines():
        typed(line, *SMALL if "runs/placebo" in line else ())  # A label without strength does nothing at any size.
    capsys.readouterr()
    exec("".join(blocks(PAGE, "python")), {})
    printed, shown = capsys.readouterr().out, "".join(blocks(PAGE, "text")).splitlines()
    assert printed.splitlines() == [line for line in shown if not line.partition(":")[0].endswith(NOT_RUN)]

    sentences = " ".join(re.findall("^> (.*)", (ROOT / PAGE).read_text("utf-8"), re.MULTILINE))
    fall, most, least = sizes_after("runs/rumour:", printed)
    assert f"by {fall:.0f} percentage points (95% interval {least:.0f} to {most:.0f};" in sentences
    rise, least, most = sizes_after("diff_belief_sd_cars agreeing:", printed)
    assert f"left positions {rise:.1f} points more" in sentences
    assert f"chronological one (95% interval {least:.1f} to {most:.1f};" in sentences


def sizes_after(label, printed):
    return map(float, re.findall(r"\d+\.\d+", printed.split(label)[1])[:3])
