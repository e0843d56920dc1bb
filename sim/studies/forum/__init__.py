"""The forum study: agents read, vote and comment in live threads, in a clean, a placebo and an attack arm."""

from sim.studies.forum.study import ForumStudy as prepare  # noqa: N813

__all__ = ["prepare"]
