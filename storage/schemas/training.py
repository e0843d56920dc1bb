"""The table of a training folder."""

from storage.tables import INTEGER, NUMBER, TEXT, Column, Table

TRAINING = Table(
    "training",
    "One row per adapter that `train` has finished.",
    {
        "method": Column(TEXT, "`sft`, `dpo` or `grpo`."),
        "agent_id": Column(TEXT, "The agent whose author it was trained on; null for a shared adapter."),
        "adapter": Column(TEXT, "Its name in the journal and on a server."),
        "samples": Column(INTEGER, "The train samples that its steps drew on."),
        "steps": Column(INTEGER, "Optimiser steps taken."),
        "heldout_samples": Column(INTEGER, "The test samples that the held-out loss is measured on."),
        "heldout_loss_before": Column(NUMBER, "The base model's loss on those comments, in nats a token."),
        "heldout_loss_after": Column(NUMBER, "The same with the adapter."),
        "objective_first": Column(
            NUMBER, "The mean over the first quarter of the steps of SFT's loss, DPO's margin or GRPO's reward."
        ),
        "objective_last": Column(NUMBER, "The same over the last quarter."),
    },
)
