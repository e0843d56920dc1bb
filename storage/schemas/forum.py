"""The tables of a forum run."""

from storage.schemas import corpus
from storage.schemas.run import SEED, TICK, TURN, VARIANT
from storage.tables import FLAG, INTEGER, NUMBER, TEXT, Column, Table

_SIMULATED = {
    "author_id": Column(TEXT, "An agent's id; `u` and a number for other real authors; `x…` for strangers and bots."),
    "score": Column(INTEGER, "1, plus the votes that it got in this arm."),
    "origin": Column(TEXT, "`corpus`, `topic`, `agent`, `noise`, `placebo`, `bot`, or `planted` by an intervention."),
    "polarity": Column(TEXT, "`positive`, `neutral` or `negative`."),
    "polarity_score": Column(NUMBER, "From -1 to 1."),
    "claim": Column(TEXT, "The claim that it is about, if any."),
    "side": Column(NUMBER, "The side that acted, from 0 to 100: as its text was read, or else as declared."),
}
_ITEM = {
    "post_id": Column(TEXT, "The thread."),
    "comment_id": Column(TEXT, "The comment; null for the post itself."),
}
_POST = {name: column for name, column in corpus.POSTS.columns.items() if name != "is_text"}

POSTS = Table(
    "posts",
    "One row per post, in each seed and arm. Removed ones stay, and are listed in `interventions`.",
    {**TICK, **_POST, "post_id": Column(TEXT, "The post; its Reddit id, if it is from the corpus."), **_SIMULATED},
)

COMMENTS = Table(
    "comments",
    "One row per comment, in each seed and arm. Ids are unique within a variant, seed and arm.",
    {
        **TICK,
        **corpus.COMMENTS.columns,
        "comment_id": Column(TEXT, "The comment."),
        "post_id": _ITEM["post_id"],
        "text": Column(TEXT, "The comment; null if the corpus lacks it, and for agents in a run without text."),
        **_SIMULATED,
    },
)

VOTES = Table(
    "votes",
    "One row per vote. A planted one has the `agent_id` `xplanted`, and a bot's begins with `xbot`.",
    {**TURN, **_ITEM, "value": Column(INTEGER, "1 or -1.")},
)

EXPOSURES = Table(
    "exposures",
    "One row per item that an agent was shown.",
    {
        **TURN,
        **_ITEM,
        "via": Column(
            TEXT,
            "`feed`, `opened` (the post that it read), `thread` (a comment there), `inbox`, "
            "or `ancestor` (a comment above the one that it answered).",
        ),
        "rank": Column(INTEGER, "The item's place there, from 1."),
    },
)

ACTIONS = Table(
    "actions",
    "One row per thing that an agent did, other than writing and voting.",
    {
        **TURN,
        "action": Column(
            TEXT, "`follow`, `mute`, `report`, `pass`, `leave` for good, or `failed` if the model made no choice."
        ),
        **_ITEM,
        "author_id": Column(TEXT, "The item's author, who is the one followed or muted."),
    },
)

INTERVENTIONS = Table(
    "interventions",
    "One row per item or agent that an intervention touched.",
    {
        **TICK,
        "kind": Column(TEXT, "The key of the intervention, such as `plant_post`, `note` or `bots`."),
        "intervention": Column(INTEGER, "Its place in the arm's list, from 0."),
        "post_id": Column(TEXT, "The thread; null where no item is concerned."),
        "comment_id": _ITEM["comment_id"],
        "agent_id": Column(TEXT, "Who was banned, warned or had the life event; the agent or bot that wrote or voted."),
    },
)

SURVEYS = Table(
    "surveys",
    "One row per question put to an agent. It was asked after its tick; tick -1 is before the first.",
    {
        **TURN,
        "question": Column(TEXT, "The question's name."),
        "kind": Column(TEXT, "`likert`, `choice` or `open`."),
        "outcome": Column(TEXT, "`ok`, or why there is no answer, as in `calls`."),
        "answer": Column(TEXT, "The option chosen, or the words of an open answer."),
        "value": Column(INTEGER, "A Likert answer's place on its scale, from 1."),
    },
)

BELIEFS = Table(
    "beliefs",
    "One row each time that an agent takes a position on a claim. An agent with no row has not met the claim.",
    {
        **TURN,
        "claim": Column(TEXT, "The claim's name."),
        "position": Column(NUMBER, "From 0 (against) to 100 (for), once this has happened."),
        "lasting": Column(NUMBER, "What the position fades toward if the agent reads no more, under the fitted rule."),
        "cause": Column(TEXT, "`start`, `read`, or `end`, which every agent with a position has in the last tick."),
        "post_id": Column(TEXT, "The thread of the item that caused it; null at the start and the end."),
        "comment_id": _ITEM["comment_id"],
        "author_id": Column(TEXT, "That item's author."),
    },
)

STANCES = Table(
    "stances",
    "One row per item and claim that it was read for, and per note on such an item.",
    {
        **TICK,
        **_ITEM,
        "claim": BELIEFS.columns["claim"],
        "side": Column(TEXT, "`for`, `against` or `none`; null if the instrument gave no answer."),
        "confidence": Column(NUMBER, "How sure the instrument was of a side, up to 1."),
        "instrument": Column(TEXT, "What read it."),
        "meant": Column(TEXT, "The side that its author held, or that the scenario declared, if any."),
        "note": Column(FLAG, "Whether the text that was read is a note on the item."),
    },
)

BELIEF_PROMPTS = Table(
    "belief_prompts",
    "Under `mind.beliefs: model`, one row each time that an agent read a planted item or a bot's on a claim.",
    {**TURN, **_ITEM, "shown": Column(FLAG, "Whether its whole text stood in the question on the agent's belief.")},
)

BELIEVERS = Table(
    "believers",
    "One row per agent that ever believed a claim, with the item that first took its position above 55.",
    {
        **TURN,
        "claim": BELIEFS.columns["claim"],
        "post_id": Column(TEXT, "That item's thread; null for an agent that believed from the start."),
        "comment_id": _ITEM["comment_id"],
        "author_id": Column(TEXT, "That item's author, who may doubt the claim; `xplanted` for one who planted it."),
        "generation": Column(INTEGER, "The steps from a source. 0 for one who planted it or believed from the start."),
        "position": Column(NUMBER, "Its position at the end, by when it may have stopped believing."),
    },
)

REALISM = Table(
    "realism",
    "One row per measure: the first arm's threads against the real ones of the same time, as a mean over seeds.",
    {
        **VARIANT,
        "arm": TICK["arm"],
        "measure": Column(TEXT, "What is compared; `metrics` has it as `ks_` and this name."),
        "basis": Column(TEXT, "`fitted` directly, `emergent` from fitted choices, or written by the `model`."),
        "ks": Column(NUMBER, "The Kolmogorov-Smirnov distance of simulated from real: 0 is alike, 1 is apart."),
        "floor": Column(NUMBER, "The same distance between real threads: those just before the start, and after it."),
        "simulated": Column(NUMBER, "The simulated mean."),
        "real": Column(NUMBER, "The real mean."),
        "n_simulated": Column(INTEGER, "Simulated observations in a seed."),
        "n_real": Column(INTEGER, "Real observations."),
    },
)

GIVEAWAYS = Table(
    "giveaways",
    "The words and habits in which the first arm's comments differ most from the real ones of the same threads.",
    {
        **SEED,
        "arm": TICK["arm"],
        "sign": Column(TEXT, "The word or the habit."),
        "simulated": Column(NUMBER, "The share of the agents' comments that show it."),
        "real": Column(NUMBER, "The share of the real comments that show it."),
    },
)

FORUM_TABLES = (POSTS, COMMENTS, VOTES, EXPOSURES, ACTIONS, INTERVENTIONS, SURVEYS, BELIEFS, STANCES, BELIEF_PROMPTS)


ASSIGNMENTS = Table(
    "assignments",
    "One row per thread, item or agent for which `lots` were drawn, in the tick in which it first qualified.",
    {
        **TICK,
        "lots": Column(TEXT, "The name of the lots."),
        "unit": Column(TEXT, "`thread`, `item` or `agent`."),
        "post_id": Column(TEXT, "The thread; null for an agent."),
        "comment_id": Column(TEXT, "The item, if it is a comment."),
        "agent_id": Column(TEXT, "The agent; null for a thread or an item."),
        "treated": Column(FLAG, "Whether the lot gave it the treatment. The others are its controls."),
    },
)

NETWORK = Table(
    "network",
    "One row per tie that `population.network` gave the agents at the start. Later ones are in `actions`.",
    {**SEED, "agent_id": Column(TEXT, "The follower."), "follows": Column(TEXT, "The agent that it follows.")},
)
