"""The dialogue study: pairs of agents talk about a topic, and a judge tells their traits from what they said."""

from sim.studies.dialogue.study import DialogueStudy as prepare  # noqa: N813

__all__ = ["prepare"]
