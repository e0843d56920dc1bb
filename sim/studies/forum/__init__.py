"""The forum study: agents read, vote and comment in live threads, in arms that differ by their treatment."""

from sim.studies.forum.study import ForumStudy as prepare  # noqa: N813

__all__ = ["prepare"]
