"""What Threadsim needs to know about how it is installed."""

from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from storage.errors import InputError

__version__ = "0.3.0"


def shipped_scenarios() -> Path:
    """Return the folder of the shipped scenarios: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return package / "scenarios" if (package / "scenarios").is_dir() else package.parent / "scenarios"


def refuse_clash() -> None:
    """Refuse to go on where `import agents` would find files of `openai-agents`."""
    try:
        theirs = Path(str(metadata.distribution("openai-agents").locate_file("agents")))
    except metadata.PackageNotFoundError:
        return
    found = find_spec("agents")
    if found and found.origin and Path(found.origin).parent.resolve() == theirs.resolve():
        raise InputError(
            "Threadsim and openai-agents both install a package named `agents`, so they cannot share a Python "
            "environment. Install Threadsim in one of its own (python -m venv, or pipx). To mend this one, "
            "uninstall both, then install the one that you want here."
        )
