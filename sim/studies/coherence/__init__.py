"""The coherence study: personas live through the same events in a static, a state and a full arm."""

from sim.studies.coherence.study import CoherenceStudy as prepare  # noqa: N813

__all__ = ["prepare"]
