"""From params to runs to a report."""

from tdlib.study.replicate import run_study

__all__ = ["run_study"]
