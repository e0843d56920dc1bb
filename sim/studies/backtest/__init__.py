"""The back-test: a judge tells Big Five traits from text. As a study, it reads a finished forum run's comments."""

from sim.studies.backtest.study import BacktestStudy as prepare  # noqa: N813

__all__ = ["prepare"]
