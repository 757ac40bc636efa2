"""The plots that several lessons draw."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from tdlib.analyse.intervals import over_seeds
from tdlib.notebook import show
from tdlib.report.style import BLUE, GREY, ORANGE, RED, figure


def panels(count: int = 1, width: float = 3.4, height: float = 2.9, **options: Any) -> tuple[Any, Any]:
    """A figure in the project's style, and its axes side by side."""
    plot = figure(count * width, height)
    return plot, plot.subplots(1, count, **options)


def show_features(features: Mapping[str, Tensor], labels: Tensor, domains: Tensor) -> None:
    """A panel for each set of features, and how far apart they hold the labels and the domains."""
    plot, axes = panels(len(features), 2.9, 3.2, sharex=True, sharey=True)
    for each, (title, found) in zip(axes, features.items(), strict=True):
        points = found.detach()
        for domain, label in np.ndindex(2, 2):
            x, y = points[(domains == domain) & (labels == label)].T
            name = f"domain {domain}, label {label}" if each is axes[0] else None
            each.scatter(
                x, y, 14, (BLUE, ORANGE)[domain], marker="ox"[label], alpha=0.6, linewidths=1, label=name
            )
        each.set(title=title, xlabel="Feature 1")
        means = [[points[(domains == d) & (labels == y)].mean(dim=0) for y in (0, 1)] for d in (0, 1)]
        by_label, by_domain = (means[0][0] - means[0][1]).norm(), (means[0][0] - means[1][0]).norm()
        print(f"{title}: the labels lie {by_label:.1f} apart, and the domains {by_domain:.1f}.")
    axes[0].set_ylabel("Feature 2")
    plot.legend(loc="outside lower center", ncols=4 if len(features) > 2 else 2, fontsize=8)
    show(plot)


def show_gains(gains: NDArray, what: str) -> None:
    """Many runs' gains, beside the noise of a single one."""
    plot, axes = panels(width=6.5, height=2.6)
    axes.hist(100 * gains, 25, color=BLUE)
    axes.axvline(0, color=GREY)
    axes.axvline(100 * gains.mean(), color=RED, label="mean")
    axes.set(
        xlabel=f"Test macro-F1 gained by {what} (points)", ylabel="Runs", title="Toy classifiers (simulated)"
    )
    axes.legend()
    show(plot)
    print(
        f"The mean gain over {len(gains)} runs is {over_seeds(gains).text()} points, with its 95% interval."
    )
    print(
        f"One run's gain has a standard deviation of {100 * gains.std():.1f}; {(gains < 0).sum()} runs lose."
    )
