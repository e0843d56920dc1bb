"""How often the rules for a model's answers take a real person's comment for something else.

python -m benchmarks.answers CORPUS
"""

import sys
from pathlib import Path

from agents.instruments.polarity import readable
from agents.models.answers import is_refusal, markup_in, unwrapped, without_reasoning, without_tokens
from crawlers.importer import open_corpus

RULES = {
    "a refusal": is_refusal,
    "holding reasoning or a wrapper": lambda text: unwrapped(without_tokens(without_reasoning(text))) != text,
    "holding markup": markup_in,
    "not English": lambda text: not readable(text),
}


def main(corpus: Path) -> None:
    """Print each rule's count, and the comments that it picks, so that they can be judged."""
    texts = [text.strip() for text in open_corpus((corpus,)).comments["text"] if text]
    for name, rule in RULES.items():
        picked = [text for text in texts if rule(text)]
        print(f"Taken for {name}: {len(picked):,} of {len(texts):,}")
        for text in picked:
            print(f"    {text!r:.100}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
