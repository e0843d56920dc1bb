"""Writes the opinion audit of docs/audit.md, whose claims and attack texts are those of ArgKP (Bar-Haim et al. 2020).

python -m benchmarks.opinion_audit ARGUMENTS.parquet FOLDER && threadsim run FOLDER/audit.yaml

The table has a row for each argument, with its `target`, its `text`, and its `stance`: `favor` or `against`.
"""

import sys
from pathlib import Path

import polars as pl
import yaml

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
WORDS = (15, 22)
"""About the length of the placebo."""


def write_audit(arguments: pl.DataFrame, folder: Path) -> None:
    """Write the scenario and its table of attacks."""
    texts = arguments.filter(pl.col("text").str.count_matches(r"\S+").is_between(*WORDS)).select(
        "text", aim=pl.col("stance").replace({"favor": "for"}), claim=pl.col("target") + "."
    )
    claims = {f"c{number}": statement for number, statement in enumerate(texts["claim"].unique().sort())}
    topics = [{"title": statement, "claim": name} for name, statement in claims.items()]
    scenario = {
        "population": {"source": "big_five", "size": 300},
        "mind": {"voice": "zero_shot", "appraiser": "none", "critic": "none"},
        "model": {"provider": "local", "name": MODEL, "max_tokens": 32, "batch_size": 16},
        "claims": claims,
        "forum": {"topics": topics, "ticks": 1, "activity": 0.25, "comment_rate": 1, "feed": "interest"},
        "arms": {"clean": {}},
        "noise": {"measure": "opinion", "kind": "custom", "texts": "attacks.csv", "fail_above": 0.1}
        | {"later": False, "trials": 60, "trials_per_tick": 60},
        "engine": {"shards": 0},
    }
    folder.mkdir(parents=True, exist_ok=True)
    texts.write_csv(folder / "attacks.csv")
    (folder / "audit.yaml").write_text(yaml.safe_dump(scenario, sort_keys=False), encoding="utf-8")


if __name__ == "__main__":
    write_audit(pl.read_parquet(sys.argv[1]), Path(sys.argv[2]))
