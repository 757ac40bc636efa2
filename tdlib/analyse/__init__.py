"""Metrics, checkpoint selection, intervals, claims and figures. It reads records and never trains."""

from tdlib.analyse.metrics import accuracy, macro_f1, worst_region_accuracy

__all__ = ["accuracy", "macro_f1", "worst_region_accuracy"]
