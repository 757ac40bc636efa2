"""Models, objectives and the one training loop."""

from tdlib.train.loop import train

__all__ = ["train"]
