"""When a survey is asked, in what words, and how its answers become rows.

The spread of a survey's answers.
"""

from collections.abc import Iterator, Mapping, Sequence

from agents.models.asking import Failure, Question
from sim.analysis.metric import OVER_SEEDS, Metric, Unit
from sim.engine.stream import OPENING_TICK
from sim.forum.interventions.keys import Survey
from storage.tables import Row


def due(surveys: Sequence[Survey], tick: int, ticks: int) -> list[Survey]:
    """Return the surveys to ask after a tick."""
    names = {tick, {OPENING_TICK: "start", ticks - 1: "end"}.get(tick)}
    return [survey for survey in surveys if names.intersection(survey.at)]


def worded(survey: Survey) -> dict[str, Question]:
    """Return a survey's questions as they are put to a model."""
    return {
        name: Question(
            q.choice or q.open or f'What do you make of this statement? "{q.likert}"', q.answers, ranked=bool(q.likert)
        )
        for name, q in survey.questions.items()
    }


def answer_rows(survey: Survey, agent_id: str, answers: Mapping[str, str | Failure]) -> Iterator[Row]:
    """Yield one agent's rows of `surveys`."""
    for name, question in survey.questions.items():
        row = {"agent_id": agent_id, "question": name, "kind": question.kind}
        if isinstance(answer := answers[name], Failure):
            yield row | {"outcome": answer.outcome.value}
        else:
            value = question.answers.index(answer) + 1 if question.likert else None
            yield row | {"outcome": "ok", "answer": answer, "value": value}


DEFINITIONS = (
    Metric(
        "survey_sd_NAME",
        "Spread of answers to 'NAME'",
        "The standard deviation of the answers to the Likert question 'NAME': 0 if all agents answer alike. The last "
        "asking stands for the run.",
        Unit("scale points", " points", decimals=2),
        "answers",
        OVER_SEEDS,
    ),
)
