"""The imitation study: agents comment where their real users did, and are compared with what those wrote."""

from sim.studies.imitation.study import ImitationStudy as prepare  # noqa: N813

__all__ = ["prepare"]
