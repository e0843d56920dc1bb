"""What `threadsim cast` does with Big Five scores: from a table, or from norms, to a file of cards."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from agents.casting.big_five import big_five_cards
from agents.casting.cards import Card, write_cards
from agents.casting.writing import WriteCard
from agents.models.asking import Failure
from agents.persona.cast import agent_id
from sim.scenario.schema import Scenario
from sim.workflows.calls import OneOffJobs, journal_of, refuse_to_overwrite, run_one_off, tally
from storage.errors import InputError

log = logging.getLogger("threadsim")


def cast_scores(scenario: Scenario, out: Path, *, dry_run: bool = False) -> None:
    """Write a card for each person. If the scenario names a model, that writes their lives."""
    refuse_to_overwrite(out)
    cards = big_five_cards(scenario.population, dialogue=scenario.study == "dialogue")
    by_model = "model" in scenario.model_fields_set or "writer" in scenario.roles
    if dry_run:
        log.info("Would write %s cards, with %s.", f"{len(cards):,}", "a call each" if by_model else "no model call")
        return
    out.parent.mkdir(parents=True, exist_ok=True)
    write_cards(out, _written(scenario, cards, journal_of(out)) if by_model else cards)
    log.info("Wrote %s cards to %s. Use them with `population: {cards: %s}`.", f"{len(cards):,}", out, out)
    if not by_model:
        log.info("Names and experiences come from lists. For a model to write them, add --set model.provider=local.")


def _written(scenario: Scenario, cards: Sequence[Card], journal: Path) -> list[Card]:
    async def work(one_off: OneOffJobs) -> list[Card | Failure]:
        return await one_off.perform([WriteCard(agent_id(number), card) for number, card in enumerate(cards)])

    results = run_one_off(scenario, journal, work)
    failed = Counter(result.outcome.value for result in results if isinstance(result, Failure))
    if failed.total() == len(cards):
        raise InputError(f"{scenario.models['writer'].name} wrote no usable card ({tally(failed)}). Try another model.")
    if failed:
        log.warning("Cards that the model did not write, and that have a life from lists: %s.", tally(failed))
    return [result if isinstance(result, Card) else card for card, result in zip(cards, results, strict=True)]
