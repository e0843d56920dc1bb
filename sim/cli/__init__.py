"""Puts the commands together, and turns errors into one message and an exit status."""

import errno
import logging
import pkgutil
import sys
from importlib import import_module

import typer

from sim.engine.tasks import sigterm_interrupts
from sim.installation import refuse_clash
from storage.errors import RunStoppedError, ThreadsimError


class _Notices(logging.Handler):
    """Prints to whatever standard error is at the time, so that notices appear above a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        print(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), file=sys.stderr)


def application(only: str | None = None) -> typer.Typer:
    """Return the program with all commands; with `only`, one that is just that command."""
    app = typer.Typer(
        help="Simulate persona agents on Reddit-like threads, and measure how far planted comments move them.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in (
        [only]
        if only
        else [module.name for module in pkgutil.iter_modules(__path__) if module.name not in ("flags", "calls")]
    ):
        app.command(name.rstrip("_"))(import_module(f"sim.cli.{name}").command)
    if not only:
        app.callback()(lambda: None)
    return app


def main(only: str | None = None) -> None:
    """Run the command line."""
    log = logging.getLogger("threadsim")
    log.handlers = [_Notices()]
    log.propagate = False
    log.setLevel(logging.INFO)
    try:
        refuse_clash()
        with sigterm_interrupts():
            application(only)()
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
