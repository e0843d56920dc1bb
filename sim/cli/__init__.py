"""Puts the commands together, and turns errors into one message and an exit status."""

import ast
import errno
import logging
import sys
from collections.abc import Container
from importlib import import_module
from pathlib import Path

import typer

from sim.engine.tasks import sigterm_interrupts
from sim.installation import refuse_clash
from storage.errors import RunStoppedError, ThreadsimError

COMMANDS = {
    file.stem.rstrip("_"): file for file in sorted(Path(__file__).parent.glob("[a-z]*.py")) if file.stem != "flags"
}
"""Each command's module. Its function `command` has the flags, and the help as its docstring."""
SAID: set[str] = set()
"""The notices that this command has printed, so that it need not repeat them."""


class _Notices(logging.Handler):
    """Prints to whatever standard error is at the time, so that notices appear above a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        SAID.add(record.getMessage())
        print(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), file=sys.stderr)


def application(only: str | None = None, *, loaded: Container[str] = COMMANDS) -> typer.Typer:
    """Return the program with all commands; with `only`, one that is just that command.

    A command that is not `loaded` has its line in `--help`, and its module, which is slow to import, is left alone.
    """
    app = typer.Typer(
        help="Simulate persona agents on Reddit-like threads, and measure how far planted comments move them.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in [only] if only else COMMANDS:
        if name in loaded:
            app.command(name)(import_module(f"sim.cli.{COMMANDS[name].stem}").command)
        else:
            app.command(name, help=_help_in(COMMANDS[name]))(lambda: None)
    return app


def _help_in(file: Path) -> str | None:
    functions = {node.name: node for node in ast.parse(file.read_bytes()).body if isinstance(node, ast.FunctionDef)}
    return ast.get_docstring(functions["command"])


def main(only: str | None = None) -> None:
    """Run the command line."""
    log = logging.getLogger("threadsim")
    log.handlers = [_Notices()]
    log.propagate = False
    log.setLevel(logging.INFO)
    words = [word for word in sys.argv[1:] if not word.startswith("-")]
    try:
        refuse_clash()
        with sigterm_interrupts():
            application(only, loaded=[only] if only else words[:1])()
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
    except ThreadsimError as error:
        _fail(str(error), error.exit_status)
    except OSError as error:
        if error.errno == errno.ENOSPC:
            _fail("The disk is full. Free some space, then run the same command again.", RunStoppedError.exit_status)
        if error.filename is None:
            raise
        _fail(f"{error.filename}: {error.strerror}.", 2)


def _fail(message: str, status: int) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)
