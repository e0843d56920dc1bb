"""The report: one page for any study. Python arranges blocks for each address, and the scripts in web/ draw them."""

from sim.report.contents import write_report

__all__ = ["write_report"]
