"""The character study: scripted conversations, judged in pairs, and generated lines hidden among real ones."""

from sim.studies.character.study import CharacterStudy as prepare  # noqa: N813

__all__ = ["prepare"]
