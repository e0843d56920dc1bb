import shlex

from typer.testing import CliRunner

from sim.cli import application


def typed(line, *more):
    """Run a `threadsim` command of the manual in this process, which saves a start of Python for each."""
    program, *words = shlex.split(line)
    done = CliRunner().invoke(application(), [*words, *more], catch_exceptions=False)
    assert (program, done.exit_code) == ("threadsim", 0), done.output
