"""The studies' sections, for the scenario."""

from sim.studies.character import CharacterScenario, ChatScript
from sim.studies.coherence import CoherenceScenario
from sim.studies.dialogue import DialogueScenario
from sim.studies.imitation import VOICE_NAMES

__all__ = ["VOICE_NAMES", "CharacterScenario", "ChatScript", "CoherenceScenario", "DialogueScenario"]
