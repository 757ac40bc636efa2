"""Metrics, checkpoint selection, intervals, claims and figures. All of it reads records; none of it trains."""

from tdlib.analyse.metrics import accuracy, macro_f1, worst_region_accuracy

__all__ = ["accuracy", "macro_f1", "worst_region_accuracy"]
