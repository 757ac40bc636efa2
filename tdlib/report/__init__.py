"""Figures, tables and the page, drawn from what `tdlib.analyse` found."""

from tdlib.report.page import write_report

__all__ = ["write_report"]
