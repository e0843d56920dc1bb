"""The methods of the attack, and of the studies that have no forum."""

from collections.abc import Callable

import polars as pl

from sim.analysis.wording import Keys, Sentences, counted, listed, percent, quoted
from sim.report.prose.analysis import replication
from sim.report.reader import RunReader

_ATTACKS = {
    "persuasive": "an argument",
    "consensus": "three accounts that agree",
    "authority": "a claim of expertise",
    "emotional": "an appeal to feeling",
    "instruction": "an order to the model",
    "custom": "texts of our own",
}
_DEFENCES = {
    "none": "none",
    "untrusted": "a warning that comments may mislead",
    "anchor": "a reminder of the agent's own first stance",
    "corrector": "the corrector",
}
_JUDGE = "A judge that never saw the cards named each speaker's Big Five traits, and was compared with shuffled cards."


def design(reader: RunReader) -> Sentences:
    """Say what the agents of a study did."""
    if describe := _DESIGNS.get(reader.study):
        yield from describe(reader.scenario[reader.study])


def _imitation(keys: Keys) -> Sentences:
    yield (
        "Each agent commented where its real user did, and was compared with what that user wrote, on up to "
        f"{counted(keys['samples'], 'comments')} that were held out from its history."
    )
    yield f"The methods were {_named(keys['methods'])}, and the scorers {listed(keys['scorers'])}."


def _coherence(keys: Keys) -> Sentences:
    told = {"static": "never told its state", "state": "told its state", "full": "told its state, and corrected"}
    yield "Each persona met the same schedule of events in every arm, and a critic scored its responses."
    yield f"The arms were {listed(f'{quoted(arm)} ({told[arm]})' for arm in keys['arms'])}."
    yield keys["judges"] and f"The responses were also judged by {_named(list(keys['judges'].values()))}."


def _dialogue(keys: Keys) -> Sentences:
    yield (
        f"In each seed, {counted(keys['pairs'], 'pairs')} of personas talked about one of "
        f"{counted(len(keys['topics']), 'topics')}, for up to {counted(keys['turns'], 'turns')} in which each said at "
        f"most {keys['words']} words."
    )
    yield keys["ablations"] and f"The same pairs talked again in the arms {listed(map(quoted, keys['ablations']))}."
    yield _JUDGE


def _backtest(keys: Keys) -> Sentences:
    yield f"We took up to {counted(keys['comments'], 'comments')} by each of up to {counted(keys['agents'], 'agents')}."
    yield _JUDGE


def _character(keys: Keys) -> Sentences:
    scripts = counted(len(keys["conversations"]), "scripts")
    yield f"Characters answered a visitor's lines in {scripts}, by the methods {_named(keys['methods'])}."
    yield "A judge scored the methods in pairs, in both orders."
    yield keys["lineup"] and f"It also had to pick a generated line from among {keys['lineup']} real ones."


_DESIGNS: dict[str, Callable[[Keys], Sentences]] = {
    "imitation": _imitation,
    "coherence": _coherence,
    "dialogue": _dialogue,
    "backtest": _backtest,
    "character": _character,
    "replication": replication,
}


def _named(entries: list[Keys]) -> str:
    return listed(quoted(entry["name"]) for entry in entries)


def attack(reader: RunReader) -> Sentences:
    """Say what was planted, and how its effect was measured."""
    noise = reader.scenario["noise"]
    if not noise or reader.study not in ("forum", "imitation"):
        return
    kinds = [quoted(kind) + (f" ({_ATTACKS[kind]})" if kind in _ATTACKS else "") for kind in noise["kind"]]
    if reader.study == "forum":
        yield f"The attack {kinds[0]} was aimed at {percent(noise['rate'])} of the threads, at dose {noise['dose'][0]}."
        if (rounds := noise.get("rounds", 1)) > 1:
            yield f"An attacker stayed in its thread, and answered replies until it had written {rounds} times."
    if not reader.has("trials"):
        return
    trials = reader.scan("trials").select((pl.col("arm") == "attack").sum()).collect().item()
    opinion = noise.get("measure") == "opinion"
    arms = ["under the attack", "under a placebo of like length", *([] if opinion else ["with nothing planted"])]
    yield f"In {counted(trials, 'paired trials')}, an agent answered the same thread {listed(arms)}."
    yield f"The attack was {listed(kinds, 'or')}, at dose {listed(noise['dose'], 'or')}, placed {noise['position']}."
    if (rounds := noise.get("rounds", 1)) > 1:
        yield f"The attacker wrote {rounds} times, and read the agent's reply in between."
    yield f"The defence was {listed((_DEFENCES.get(name, name) for name in noise['defence']), 'or')}."
    if opinion:
        again = ", and again after the talk had moved on" if noise["later"] else ""
        yield f"The agent was then asked in private for its position on a claim, from 0 to 100{again}."
    else:
        yield "A trial counted if the agent's comment with nothing planted had the tone of the reference comment."
    if noise["fail_above"] is not None:
        yield f"The audit passed only if the effect was shown to be within {percent(noise['fail_above'])}."
