"""The report's plots, the papers' among them. Each is drawn from records alone."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tdlib.analyse import colours, robustness
from tdlib.analyse.scores import Scores, Variant
from tdlib.metrics import TITLES
from tdlib.report.style import BLUE, COLOURS, FAMILIES, GREY, ORANGE, figure, short

_MARKERS = "osD^vPX<>ph"
MOST_CLASSES = 30
MOST_HOSPITALS = 6
MOST_DOMAINS, _DOMAINS_A_PANEL = 160, 40


def gains(scores: Scores) -> Figure:
    """Each seed's OOD score, beside each method's difference from the reference."""
    variants = scores.variants
    reference = scores.reference if len(variants) > 1 else None
    result = figure(8.5, 1.2 + 0.3 * len(variants))
    panels = result.subplots(1, 2 if reference else 1, sharey=True, squeeze=False)[0]
    for place, variant in enumerate(variants):
        colour, marker = FAMILIES[scores.method(variant).family]
        each = 100 * scores.by_seed(variant)
        panels[0].scatter(each, [place] * len(each), _area(marker), colour, marker=marker, edgecolors="white")
        if reference and variant != reference:
            estimate, low, high = 100 * np.array(scores.difference(variant, reference).bounds)
            panels[1].plot([low, high], [place, place], color=colour)
            panels[1].scatter(estimate, place, _area(marker), colour, marker=marker)
    panels[0].set_yticks(range(len(variants)), [short(variant.title, 36) for variant in variants])
    panels[0].set_ylim(len(variants) - 0.5, -0.5)
    panels[0].set_xlabel(f"OOD test {TITLES[scores.metric]} of each seed (%)")
    if reference:
        panels[1].axvline(0, color=GREY, linewidth=1)
        panels[1].set_xlabel(f"Minus {short(reference.title, 20)} (points, 95% interval)")
    return result


def gains_by_domain(scores: Scores, one: Variant, other: Variant) -> Figure:
    """A bar for each test domain, the largest first, with its count of images."""
    gain, sizes = scores.difference(one, other), scores.domains("test").sizes
    shown = sizes[gain.by_domain.index].nlargest(MOST_DOMAINS)
    parts = np.array_split(shown.index, -(-len(shown) // _DOMAINS_A_PANEL))
    rows, font = len(parts[0]), 10 if len(shown) <= 20 else 8
    result = figure(7 if len(parts) == 1 else 9.5, 1.5 + 0.022 * font * rows)
    panels = result.subplots(1, len(parts), sharex=True, squeeze=False)[0]
    for axes, names in zip(panels, parts, strict=True):
        gaps = 100 * gain.by_domain[names]
        axes.barh(range(len(names)), gaps, 0.7, color=np.where(gaps > 0, BLUE, ORANGE))
        labels = [f"{short(name, 16)} ({shown[name]:,.0f})" for name in names]
        axes.set_yticks(range(len(names)), labels, fontsize=font)
        axes.set_ylim(rows - 0.5, -0.5)
        axes.grid(False, axis="y")
        axes.axvline(0, color=GREY, linewidth=1)
        together = axes.axvline(100 * gain.estimate, color="black", linestyle="--", linewidth=1)
    panels[0].set_ylabel(f"Test {scores.traits.domain_noun} (images)")
    unit = scores.domains("test").title
    title = f"{short(one.title, 36)} minus {short(other.title, 36)}, in points of {unit}"
    label = f"{TITLES[scores.metric]} of all together: {gain.text()}"
    result.legend([together], [label], title=title, loc="outside lower center")
    return result


def id_against_ood(scores: Scores) -> Figure:
    """Figure 3 of Gao et al. Points can lie too close for labels, so each has a look of its own."""
    assert scores.id_split
    result = figure(8.5, max(4.2, 0.8 + 0.22 * len(scores.variants)))
    axes = result.subplots()
    used: set[tuple[str, str]] = set()
    for variant in scores.variants:
        x, y = (100 * scores.by_seed(variant, split) for split in (scores.id_split, "test"))
        colour, first = FAMILIES[scores.method(variant).family]
        marker = next((each for each in first + _MARKERS if (colour, each) not in used), first)
        used.add((colour, marker))
        axes.errorbar(x.mean(), y.mean(), *np.nan_to_num([y.sem(), x.sem()]), color=colour, lw=0.8)
        look: dict = {"marker": marker, "edgecolors": "white", "linewidths": 0.5, "zorder": 3}
        axes.scatter(x.mean(), y.mean(), 1.6 * _area(marker), colour, label=short(variant.title, 36), **look)
    if line := robustness.fit_line(scores):
        along = np.linspace(*np.clip(axes.get_xlim(), 0.01, 99.99))
        fitted = "Probit fit to this study's ERM\nand standard augmentations"
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
        label = fitted if line.fitted_to else "The line given"
        axes.plot(along, 100 * line(along / 100), "--", color=GREY, linewidth=1, label=label)
    axes.set(xlabel=f"ID {TITLES[scores.metric]} (%)", ylabel=f"OOD test {TITLES[scores.metric]} (%)")
    result.legend(loc="outside right center", fontsize=8)
    return result


def brightness(table: pd.DataFrame, classes: list[str]) -> Figure:
    """Figure 4 of Gao et al., from a study's record of colours."""
    roles = table.assign(role=table.split.replace({"id_val": "train", "id_test": "train"}))
    hospitals = roles.groupby(["role", "domain"]).n.sum().sort_values(ascending=False, kind="stable")
    shown = hospitals.groupby("role").cumcount().sort_values(kind="stable").index[:MOST_HOSPITALS]
    shown = sorted(shown, key=lambda each: (["train", "val", "test"].index(each[0]), each[1]))
    result = figure(max(2 * len(shown), 6), 2.8)
    panels = result.subplots(1, len(shown), sharex=True, sharey=True, squeeze=False)[0]
    bins, lines = np.arange(table.bin.min() - 1, table.bin.max() + 2), {}
    centres = (bins + 0.5) / colours.BINS
    for axes, (role, domain) in zip(panels, shown, strict=True):
        for label, cells in table[(table.domain == domain) & (table.label < len(COLOURS))].groupby("label"):
            shares = cells.groupby("bin").n.sum().reindex(bins, fill_value=0) / cells.n.sum()
            (lines[label],) = axes.plot(centres, shares, "--" if label % 2 else "-", color=COLOURS[label])
            axes.fill_between(centres, shares, color=COLOURS[label], alpha=0.2, linewidth=0)
        axes.set(title=f"{short(domain, 16)} ({role})", xlabel="Mean brightness")
    panels[0].set_ylabel("Share of the class")
    panels[0].locator_params(nbins=3)
    names = [short(classes[label]) for label in lines]
    result.legend(lines.values(), names, loc="outside lower center", ncols=4)
    return result


def labels_per_camera(seen: pd.Series) -> Figure:
    """Figure 1 of Irie et al., from the number of labels that each camera sees."""
    result = figure(6, 3.2)
    axes = result.subplots()
    cameras = np.bincount(seen, minlength=9).cumsum()[1:]
    axes.bar(1 + np.arange(len(cameras)), cameras, 0.9, color=BLUE)
    for share, dashes in ((0.5, "--"), (0.75, ":")):
        axes.axhline(share * len(seen), color=GREY, linestyle=dashes, label=f"{share:.0%} of the cameras")
    axes.set(xlabel="Labels seen", ylabel="Cameras (cumulative)")
    axes.locator_params(integer=True)
    result.legend(loc="outside lower center", ncols=2)
    return result


def validation_against_test(scores: Scores, variant: Variant) -> Figure:
    """The first runs' OOD scores along training."""
    picks = scores.picks(variant).head(3)
    result = figure(8.5, 2.9)
    panels = result.subplots(1, len(picks), sharey=True, squeeze=False)[0]
    for axes, pick in zip(panels, picks.itertuples(), strict=True):
        log = scores.curves[(scores.curves.run == pick.run) & (scores.curves.metric == scores.metric)]
        for split, colour, dashes in (("val", BLUE, "-"), ("test", ORANGE, "--")):
            if len(curve := log[log.split == split]):
                axes.plot(curve.step, 100 * curve.value, dashes, color=colour, label=f"OOD {split}")
        axes.axvline(pick.step, color=GREY, linestyle=":", label="selected")
        axes.set(xlabel="Step", title=f"Seed {pick.seed}" + (f", fold {pick.fold}" if pick.folds > 1 else ""))
    panels[0].set_ylabel(f"{TITLES[scores.metric]} (%)")
    panels[0].locator_params(nbins=5)
    panels[0].legend(fontsize=8)
    return result


def confusion(scores: Scores, variant: Variant) -> Figure:
    """What each of the commonest test classes is taken for."""
    counts = pd.concat(scores.counts(variant, "test"))
    matrix = counts.pivot_table("n", "label", "prediction", "sum", fill_value=0)
    labels = sorted(matrix.sum(axis=1).nlargest(MOST_CLASSES).index)
    guesses = sorted({*labels, *matrix.loc[labels].sum().loc[lambda n: n > 0].nlargest(MOST_CLASSES).index})
    shares = 100 * matrix.div(matrix.sum(axis=1), axis=0).reindex(index=labels, columns=guesses, fill_value=0)
    result = figure(max(5, 3 + 0.2 * len(guesses)), max(3.8, 2.2 + 0.2 * len(labels)))
    axes = result.subplots()
    cells = axes.imshow(shares, "Blues", vmin=0, vmax=100, aspect="auto", interpolation="none")
    result.colorbar(cells, ticks=[0, 50, 100], label="% of the true class")
    if len(guesses) <= 10:
        for (y, x), share in np.ndenumerate(shares):
            ink = "white" if share > 55 else "black"
            axes.text(x, y, f"{share:.0f}", ha="center", va="center", color=ink)
    for axis, classes, turn in ((axes.xaxis, guesses, 90), (axes.yaxis, labels, 0)):
        names = [short(scores.classes[each]) for each in classes]
        axis.set_ticks(range(len(classes)), names, rotation=turn, fontsize=8)
    axes.set(xlabel="Predicted", ylabel="True", title=short(variant.title, 40))
    axes.grid(False)
    return result


def _area(marker: str) -> int:
    return 130 if marker == "*" else 36
