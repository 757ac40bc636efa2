"""Targeted augmentations for out-of-distribution robustness. `docs/library.md` lists the public names."""

__version__ = "0.1.0"
