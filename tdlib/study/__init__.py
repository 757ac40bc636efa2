"""From params to runs to a report."""

from typing import Any

__all__ = ["run_study"]


def __getattr__(name: str) -> Any:
    """Imported when asked for, so that reading a params file does not import torch."""
    if name not in __all__:
        raise AttributeError(name)
    from tdlib.study.inline import run_study

    return run_study
