"""Intervals, claims and advice. It reads records and returns numbers: it neither trains nor draws."""

from tdlib.metrics import accuracy, macro_f1, worst_region_accuracy

__all__ = ["accuracy", "macro_f1", "worst_region_accuracy"]
