"""The page that a package's reader opens first."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from sim.simulation.package.inputs import PackedInputs
from storage.corpus import Corpus
from storage.files import content_hash
from storage.run import Run

COMMAND = "threadsim run scenario.yaml --from run --replay --out again"

_PAGE = """# {name}

This is a simulation that was run with Threadsim {version}, with all that is needed to make its tables again.
Open `run/report.html` for the results, and `run/codebook.md` for the meaning of each column.

## Make the tables again

Install Threadsim {version}{extra}, and run this in the folder of this page{first}:

```sh
{command}
```

No language model is called, and no server or key is needed: every answer is in `run/journal.sqlite`. The new tables
are written to `again/`, and compared with those in `run/`. Vocabularies and small local models that the scenario
uses for embeddings or labels are downloaded on first use.
{plugins}
## What is here

| Place | What it holds |
|---|---|
| `scenario.yaml` | The experiment |
| `inputs/` | The files that it names, each under its key |
| `templates/` | The prompt templates that the run used |
| `run/` | The tables, the report, the model's answers, and `run.json` |

It was run with {versions}.
"""
_PLUGINS = "\nThe command runs the Python files in `inputs/plugins*`. Read them first, and then add `--trust`.\n"


def readme(run: Run, packed: PackedInputs, quoting: Sequence[str]) -> str:
    """Return a package's README. `quoting` names the files that hold text of a corpus."""
    versions, scenario = run.info["versions"], run.info["scenario"]
    page = _PAGE.format(
        name=run.path.resolve().name,
        version=versions["threadsim"],
        extra=" with its extra `local`" if '"provider": "local"' in json.dumps(scenario["model"]) else "",
        first=", once you have rebuilt the corpus as described below"
        if packed.corpora and not packed.with_corpus
        else "",
        command=COMMAND,
        plugins=_PLUGINS if scenario["plugins"] else "",
        versions=", ".join(f"{name} {version}" for name, version in versions.items()),
    )
    corpora = (
        line for place, (files, corpus) in packed.corpora.items() for line in _corpus(place, files, corpus, packed)
    )
    return "\n".join([page, *corpora, "## Other people's words", "", privacy_note(packed, quoting), ""])


def privacy_note(packed: PackedInputs, quoting: Sequence[str]) -> str:
    """Say which of a package's files quote real people."""
    own = "Look through inputs/ yourself: surveys, cards and books may hold people's data too."
    own = own if (packed.folder / "inputs").exists() else ""
    if not packed.corpora:
        return f"The run used no corpus. {own}".strip()
    found = f"These files quote people of the corpus: {', '.join(quoting)}." if quoting else "No quotation was found."
    return f"{found} The model read the corpus, so any of its answers may echo someone. {own}".strip()


def _corpus(place: str, files: Sequence[Path], corpus: Corpus, packed: PackedInputs) -> Iterator[str]:
    size = f"{len(corpus.posts):,} posts and {len(corpus.comments):,} comments"
    yield from (f"## The corpus in `{place}/`", "")
    if packed.with_corpus:
        yield from (f"It is included, and has {size}.", "")
        return
    hashes = ", ".join(f"{file.name} `{content_hash(file)}`" for file in files)
    yield f"It is other people's text, and is left out. It had {size}, and these hashes in Threadsim: {hashes}."
    yield f"Ask the authors for it, or rebuild it from the same sources with `threadsim import SOURCES --out {place}`"
    yield "(`threadsim crawl` for a crawl) and the filters below. Your copy then has pseudonyms of its own, and"
    yield from ("the replay differs in those alone.", "", "```json")
    recipe = {key: value for key, value in corpus.manifest.items() if key not in ("left_out", "first_at", "no_sample")}
    yield from (json.dumps(recipe, indent=2, ensure_ascii=False), "```", "")
