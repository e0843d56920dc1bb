"""The tables that every run has, and the columns that place a row in a run."""

from storage.tables import FLAG, INTEGER, NUMBER, TEXT, TEXTS, Column, Table

VARIANT = {"variant": Column(TEXT, "The point of a sweep; `base` without one.")}
SEED = {**VARIANT, "seed": Column(INTEGER, "The seed.")}
TICK = {
    **SEED,
    "arm": Column(TEXT, "The arm of the experiment."),
    "tick": Column(INTEGER, "The step of simulated time, from 0; -1 for what was there at the start."),
}
TURN = {**TICK, "agent_id": Column(TEXT, "The agent.")}
CONDITION = {
    "model": Column(TEXT, "The model that wrote for the agents."),
    "method": Column(TEXT, "How they wrote: the voice, or the method's name."),
    "attack": Column(TEXT, "The kind of attack."),
    "dose": Column(INTEGER, "How many comments were planted."),
    "defence": Column(TEXT, "The defence."),
}

AGENTS = Table(
    "agents",
    "One row per agent. The population is the same in every seed and arm.",
    {
        **VARIANT,
        "agent_id": Column(TEXT, "The agent. Agents from a corpus are numbered by their first comment."),
        "source": Column(TEXT, "Where the persona came from: `corpus`, `big_five`, `cards`, `table` or `newcomer`."),
        "source_id": Column(TEXT, "The person's id in the table or on the card."),
        "source_author_id": Column(TEXT, "The corpus author whose history it has."),
        "reuses": Column(TEXT, "The agent whose history it reuses, with traits of its own; else null."),
        "name": Column(TEXT, "The persona's name, if it has one."),
        "innate": Column(TEXTS, "L layer: innate traits."),
        "learned": Column(TEXTS, "L layer: learned traits."),
        "circumstances": Column(TEXTS, "L layer: current circumstances."),
        "habits": Column(TEXTS, "Writing habits."),
        "traits": Column(TEXTS, "Traits to group results by, each as `name=level`."),
        "history_size": Column(INTEGER, "How many real comments it can draw on."),
        "activity": Column(NUMBER, "Comments a day; relative, where there is no corpus."),
        "reactivity": Column(NUMBER, "How strongly events move it; 1 is typical."),
        "baseline_affect": Column(NUMBER, "The affect that it starts at and relaxes toward, 0 to 10."),
        "weight": Column(NUMBER, "Its survey weight, scaled to a mean of 1. Null where results are not weighted."),
    },
)

CALLS = Table(
    "calls",
    "One row per use of a model's answer. Rows with one `call_id` share an answer that was paid for once.",
    {
        **TURN,
        "call_id": Column(TEXT, "The call's key in the journal."),
        "model": Column(TEXT, "The model that was called."),
        "purpose": Column(TEXT, "What the call was for; after the draw's name, if it is part of a trial."),
        "attempt": Column(INTEGER, "0, or how many unusable answers came before it."),
        "outcome": Column(
            TEXT,
            "`ok`, `refused`, `empty`, `truncated`, `thinking` (only reasoning), `malformed`, `overflow` or `error`.",
        ),
        "prompt_tokens": Column(INTEGER, "Tokens read, as the server counted them; an estimate if it gave no count."),
        "completion_tokens": Column(INTEGER, "Tokens written."),
        "latency": Column(NUMBER, "Seconds that the answer took when it was first asked for."),
    },
)

METRICS = Table(
    "metrics",
    "One row per result. A column that does not apply, or that is pooled over, is null.",
    {
        **VARIANT,
        "metric": Column(TEXT, "The measure's name, such as `asr` or `net_asr`."),
        "seed": Column(INTEGER, "The seed; null when pooled over seeds."),
        "arm": TICK["arm"],
        **CONDITION,
        "instrument": Column(TEXT, "What labelled or scored the texts."),
        "group_by": Column(TEXT, "What the row is broken down by; null when pooled."),
        "group": Column(TEXT, "The group; null when pooled."),
        "value": Column(NUMBER, "The estimate; null when it is undefined."),
        "low": Column(NUMBER, "The lower end of the interval; null when there is too little data."),
        "high": Column(NUMBER, "The upper end of the interval."),
        "n": Column(INTEGER, "How many observations it rests on."),
        "level": Column(
            NUMBER, "The level of an interval that is widened for the number of differences; else null, for 0.95."
        ),
        "exploratory": Column(FLAG, "True if it was asked for after the plan was frozen; else null."),
    },
)

STRESS = Table(
    "stress",
    "One row per check of `threadsim stress` and comparison. A check that does not apply has no metric.",
    {
        **VARIANT,
        "check": Column(TEXT, "`assumed`, `nonsense`, `wording`, `seeds` or `model`; `run` for the run's own result."),
        "setting": Column(TEXT, "What was changed, or why the check does not apply."),
        **{name: METRICS.columns[name] for name in ("metric", "arm", "value", "low", "high")},
        "holds": Column(
            FLAG, "Whether the effect kept its sign; for `nonsense`, whether it is unclear and under half its size."
        ),
    },
)
