import re
import shlex

from typer.testing import CliRunner

from sim.cli import application
from tests.support.manual import blocks
from tests.support.runs import ROOT

PAGE = "docs/studies.md"
SMALLER = ["--set", "population.size=30", "--set", "forum.activity=0.5"]


def test_the_commands_of_both_studies_run_and_print_what_the_page_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scenarios").symlink_to(ROOT / "scenarios")
    for command in "".join(blocks(PAGE, "sh")).splitlines():
        ticks = f"forum.ticks={4 if 'misinformation' in command else 5}"
        done = CliRunner().invoke(application(), [*shlex.split(command)[1:], *SMALLER, "--set", ticks])
        assert done.exit_code == 0, done.output
    capsys.readouterr()
    exec("".join(blocks(PAGE, "python")), {})
    printed, shown = capsys.readouterr().out, "".join(blocks(PAGE, "text"))
    assert re.findall("^.*:", printed, re.MULTILINE) == re.findall("^.*:", shown, re.MULTILINE)
    assert "runs/placebo: +0.0% (+0.0% to +0.0%)" in printed
