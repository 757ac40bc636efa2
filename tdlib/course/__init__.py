"""What the notebooks use beside the library: their parameters, plots, checks and comparisons.

Training needs none of it.
"""

from tdlib.course.checking import agree, check
from tdlib.course.comparing import compare, try_augmentation
from tdlib.course.diagnosing import show_effects, show_shift
from tdlib.course.edits import library_or_edit
from tdlib.course.evidence import published, show_evidence
from tdlib.course.parameters import load_data, outputs, read_parameters, read_settings
from tdlib.course.plots import (
    examples,
    panels,
    plot_curves,
    progress_bar,
    show,
    show_draws,
    show_images,
    show_table,
    sliders,
)

__all__ = [
    "agree",
    "check",
    "compare",
    "examples",
    "library_or_edit",
    "load_data",
    "outputs",
    "panels",
    "plot_curves",
    "progress_bar",
    "published",
    "read_parameters",
    "read_settings",
    "show",
    "show_draws",
    "show_effects",
    "show_evidence",
    "show_images",
    "show_shift",
    "show_table",
    "sliders",
    "try_augmentation",
]
