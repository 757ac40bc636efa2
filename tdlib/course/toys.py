"""Problems with two numbers in place of an image, so that what a method does can be drawn."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor, nn

from tdlib.analyse.intervals import over_seeds
from tdlib.course.plots import panels, show
from tdlib.report.style import BLUE, GREY, ORANGE, RED
from tdlib.train.batches import Batch
from tdlib.train.models import ProbeHead


def two_domains(positive: tuple[float, float] = (0.5, 0.5)) -> tuple[Tensor, Tensor, Tensor]:
    """Points, labels and domains. The first number tells the label, and the second the domain.

    `positive` is each domain's share of label 1.
    """
    rng, domains = np.random.default_rng(0), np.repeat([0, 1], 150)
    labels = (rng.random(300) < np.array(positive)[domains]).astype(int)
    points = np.stack([2 * labels - 1, 2 * domains - 1], axis=1) + rng.normal(0, 0.35, (300, 2))
    return torch.tensor(points).float(), torch.tensor(labels), torch.tensor(domains)


def cause_and_shortcut(shortcut: float) -> tuple[Tensor, Tensor]:
    """One domain: 800 points and one-hot labels. Each of the two numbers is +1 or −1, and votes for a label.

    The first is right 75% of the time, and the second `shortcut` of the time.
    """
    votes = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    counts = np.rint(400 * np.outer([0.75, 0.25], [shortcut, 1 - shortcut]).ravel() / 2).astype(int)
    points = np.repeat(np.concatenate([votes, -votes]), np.tile(counts, 2), axis=0).repeat(2, axis=0)
    return torch.tensor(points).float(), torch.eye(2)[[1, 0]].repeat_interleave(len(points) // 2, dim=0)


def layers(count: int) -> list[nn.Linear]:
    """Linear layers from two numbers to two. The first starts by changing nothing, and the rest from zero."""
    made = [nn.Linear(2, 2, bias=place > 0) for place in range(count)]
    for weight in (weight for layer in made for weight in layer.parameters()):
        nn.init.zeros_(weight)
    nn.init.eye_(made[0].weight)
    return made


def fit(loss: Callable[[], Tensor], parts: Sequence[nn.Module], steps: int = 200) -> None:
    """Gradient descent. All parts but the first have weight decay, which keeps an adversary from circling."""
    groups = [
        {"params": part.parameters(), "weight_decay": 0.02 * (place > 0)} for place, part in enumerate(parts)
    ]
    optimizer = torch.optim.SGD(
        [group | {"lr": 0.5 if place else 0.06} for place, group in enumerate(groups)]
    )
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()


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


def small_model() -> ProbeHead:
    return ProbeHead(two_domains()[0], 2, adapter=True)


def batch(step: int) -> Batch:
    """Random points in float64, from two domains or from three by turns."""
    rng, parts = np.random.default_rng(step), [7, 6, 5][: 2 + step % 2]
    points, labels = rng.normal(size=(sum(parts), 2)), rng.integers(2, size=sum(parts))
    domains = np.repeat(rng.permutation(3)[: len(parts)], parts)
    return Batch(torch.tensor(points), torch.tensor(np.eye(2)[labels]), torch.tensor(domains), parts)


def many_runs(seeds: int, steps: int = 120) -> dict[tuple[str, str], NDArray]:
    """Small classifiers of six classes, some rare, each trained on its own data with a high constant rate.

    Returns each (split, metric)'s score after each step (columns) of each run (rows).
    """
    rng, classes = np.random.default_rng(0), np.arange(6)
    shares, centres = 0.5**classes / (0.5**classes).sum(), rng.normal(0, 0.8, (seeds, 6, 6))

    def draw(count: int) -> tuple[NDArray, NDArray]:
        labels = rng.choice(classes, (seeds, count), p=shares)
        points = np.take_along_axis(centres, labels[..., None], axis=1) + rng.normal(size=(seeds, count, 6))
        return np.concatenate([points, np.ones((seeds, count, 1))], axis=2), labels

    splits, weights = {"val": draw(800), "test": draw(800)}, np.zeros((seeds, 7, 6))
    log: dict[tuple[str, str], list] = {}
    for _ in range(steps):
        points, labels = draw(16)
        weights -= 1.5 * points.mT @ (softmax(points @ weights, axis=2) - (labels[..., None] == classes)) / 16
        for split, (points, labels) in splits.items():
            cells = (np.arange(seeds)[:, None] * 6 + labels) * 6 + (points @ weights).argmax(axis=2)
            counts = np.bincount(cells.ravel(), minlength=seeds * 36).reshape(seeds, 6, 6)
            right = counts.diagonal(axis1=1, axis2=2)
            f1 = 2 * right / (counts.sum(axis=1) + counts.sum(axis=2)).clip(min=1)
            log.setdefault((split, "accuracy"), []).append(right.sum(axis=1) / labels.shape[1])
            log.setdefault((split, "macro_f1"), []).append(f1.mean(axis=1))
    return {key: np.stack(scores, axis=1) for key, scores in log.items()}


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
