"""The report's plots, the papers' among them. Each is drawn from records alone."""

from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tdlib.analyse import colours, robustness
from tdlib.analyse.scores import Scores, Variant
from tdlib.methods import METHODS
from tdlib.metrics import TITLES
from tdlib.report import quoted
from tdlib.report.style import BLUE, COLOURS, FAINT, GREY, NARROW, ORANGE, RED, figure, look, short

MOST_CLASSES, MOST_DOMAINS, MOST_HOSPITALS = 25, 15, 6
_GREYED = {
    "standard": ("Other standard augmentations", "o"),
    "invariance": ("Domain invariance methods", "^"),
}


def _look(scores: Scores, variant: Variant) -> tuple[str, str]:
    colour, marker = look(variant.method)
    return colour if variant in scores.leading else FAINT, marker


def _mark(axes: Axes, x: float, y: float, colour: str, marker: str, **options: object) -> None:
    style: dict = {"ms": {"*": 13, "P": 9, "X": 9}.get(marker, 7), "mec": "white", "mew": 0.5} | options
    axes.plot(x, y, marker, color=colour, zorder=3 if colour == FAINT else 4 + (marker in "*h"), **style)


def _name_rows(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(
        range(len(names)), [fill(short(name, 48), 24) for name in names], fontsize=9, linespacing=0.9
    )
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(False, axis="y")


def gains(scores: Scores) -> Figure:
    """Each method's difference from the reference, or without one its score. The leading come first."""
    reference = scores.reference if len(scores.variants) > 1 else None
    variants = [each for each in dict.fromkeys(scores.leading + scores.variants) if each != reference]
    result = figure(NARROW, 1.4 + 0.3 * len(variants))
    axes = result.subplots()
    for place, variant in enumerate(variants):
        colour, marker = _look(scores, variant)
        each = 100 * (scores.by_seed(variant) - (scores.by_seed(reference) if reference else 0))
        axes.plot(each, [place + 0.27] * len(each), "|", color=colour, ms=4)
        _mark(axes, each.mean(), place, colour, marker)
        if reference:
            axes.plot(
                100 * np.array(scores.difference(variant, reference).bounds[1:]), [place] * 2, color=colour
            )
    _name_rows(axes, [variant.title for variant in variants])
    for label, variant in zip(axes.get_yticklabels(), variants, strict=True):
        label.set_color("black" if variant in scores.leading else "#707070")
    if reference:
        axes.axvline(0, color="black", linewidth=1)
    unit = f", minus {short(reference.title, 20)} (points)" if reference else " (%)"
    result.supxlabel(f"OOD test {TITLES[scores.metric]}{unit}", size=10)
    return result


def gains_by_domain(scores: Scores, one: Variant, other: Variant) -> Figure:
    """A bar for each test domain that moves the whole difference most, and a dot for each of the rest."""
    gain, domains = scores.difference(one, other), scores.domains("test")
    weight = (gain.without - gain.estimate).abs()[gain.by_domain.index].fillna(0)
    shown = domains.sizes[weight.nlargest(MOST_DOMAINS).index].sort_values(ascending=False, kind="stable")
    names = [f"{short(name, 14)} ({images:,.0f})" for name, images in shown.items()]
    result = figure(NARROW, 2.3 + 0.23 * len(shown))
    axes = result.subplots()
    colour = FAINT if one.method == other.method else look(one.method)[0]  # ERM's black would hide the line.
    axes.barh(range(len(shown)), 100 * gain.by_domain[shown.index], 0.7, color=colour)
    if len(rest := 100 * gain.by_domain.drop(shown.index)):
        axes.plot(rest, len(shown) + 1 + np.linspace(-1, 1, len(rest)), ".", color=FAINT)
        names += ["", f"the other {len(rest)}", ""]
    _name_rows(axes, names)
    axes.tick_params(left=False)
    axes.axvline(0, color=GREY, linewidth=1)
    together = axes.axvline(100 * gain.estimate, color="black", linestyle="--", linewidth=1)
    axes.set(xlabel=f"Points of {domains.title}", ylabel=f"{short(scores.noun).capitalize()} (images)")
    title = fill(f"{short(one.title, 40)} minus {short(other.title, 40)}", 56)
    label = f"{TITLES[scores.metric]} of all together: {gain.text()}"
    result.legend([together], [label], title=title, loc="outside lower center", fontsize=9)
    return result


def id_against_ood(scores: Scores, quoting: bool = False) -> Figure:
    """Figure 3 of Gao et al. Points can lie too close for labels, so the leading ones are in a legend."""
    assert scores.id_split
    published = quoting and scores.kind in quoted.GAO_OOD
    result = figure(NARROW, 4.8 + 1.4 * published)
    parts = result.subfigures(1 + published, squeeze=False, height_ratios=[4.6, 1.4][: 1 + published])[:, 0]
    axes, named = parts[0].subplots(), set()
    for variant in dict.fromkeys(scores.leading + scores.variants):
        x, y = (100 * scores.by_seed(variant, split) for split in (scores.id_split, "test"))
        colour, marker = _look(scores, variant)
        label = fill(short(variant.title, 48), 28)
        if colour == FAINT:
            family = METHODS[variant.method].family if variant.method in METHODS else ""
            label, marker = _GREYED.get(family, ("Other methods", "d"))
        elif (colour, marker) in named:
            marker = next((each for each in "vp<>H8" if (colour, each) not in named), marker)
        axes.errorbar(x.mean(), y.mean(), *np.nan_to_num([y.sem(), x.sem()]), color=colour, lw=0.8)
        _mark(axes, x.mean(), y.mean(), colour, marker, label=None if (colour, marker) in named else label)
        named.add((colour, marker))
    if line := robustness.fit_line(scores):
        along = np.linspace(*np.clip(axes.get_xlim(), 0.01, 99.99))
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
        label = "Probit fit to our ERM and\nstandard augmentations" if line.fitted_to else "The line given"
        axes.plot(along, 100 * line(along / 100), "--", color=GREY, linewidth=1, label=label)
    axes.set(xlabel=f"ID {TITLES[scores.metric]} (%)", ylabel=f"OOD test {TITLES[scores.metric]} (%)")
    parts[0].legend(loc="outside lower center", ncols=2, fontsize=9, columnspacing=0.6, handletextpad=0.3)
    if published:
        parts[1].set_facecolor("#f3f0e8")
        _quoted_scores(parts[1].subplots(), scores.kind)
    return result


def _quoted_scores(axes: Axes, kind: str) -> None:
    metric, published = quoted.GAO_OOD[kind]
    for place, (method, score) in enumerate(published.items()):
        colour, marker = look(method)
        _mark(axes, score, place, colour, marker, mec=colour, mfc="none", mew=1.2)
        axes.annotate(str(score), (score, place), (9, -3), textcoords="offset points", size=9)
    _name_rows(axes, [METHODS[method].title for method in published])
    axes.margins(x=0.25)
    axes.figure.suptitle(f"Quoted: OOD test {metric} on {quoted.BENCHMARKS[kind]} (%)", size=10)


def brightness(table: pd.DataFrame, classes: list[str]) -> Figure:
    """Figure 4 of Gao et al., from a study's record of colours."""
    roles = table.assign(role=table.split.replace({"id_val": "train", "id_test": "train"}))
    hospitals = roles.groupby(["role", "domain"]).n.sum().sort_values(ascending=False, kind="stable")
    shown = hospitals.groupby("role").cumcount().sort_values(kind="stable").index[:MOST_HOSPITALS]
    shown = sorted(shown, key=lambda each: (["train", "val", "test"].index(each[0]), each[1]))
    result = figure(NARROW, 1.5 + 0.8 * len(shown))
    panels = result.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    bins, lines = np.arange(table.bin.min() - 1, table.bin.max() + 2), {}
    centres = (bins + 0.5) / colours.BINS
    for axes, (role, domain) in zip(panels, shown, strict=True):
        for label, cells in table[(table.domain == domain) & (table.label < len(COLOURS))].groupby("label"):
            shares = cells.groupby("bin").n.sum().reindex(bins, fill_value=0) / cells.n.sum()
            (lines[label],) = axes.plot(centres, shares, "--" if label % 2 else "-", color=COLOURS[label])
            axes.fill_between(centres, shares, color=COLOURS[label], alpha=0.2, linewidth=0)
        axes.set_title(f"{short(domain)} ({role})", loc="left", size=9, pad=2)
    panels[-1].set_xlabel("Mean brightness")
    result.supylabel("Share of the class", size=10)
    names = [short(classes[label], 24) for label in lines]
    result.legend(lines.values(), names, loc="outside lower center", ncols=2, fontsize=9)
    return result


def labels_per_camera(seen: pd.Series, quoting: bool) -> Figure:
    """Figure 1 of Irie et al., from the number of labels that each camera sees."""
    result = figure(NARROW, 3.6)
    axes = result.subplots()
    shares = 100 * np.bincount(seen).cumsum()[1:] / len(seen)
    axes.bar(1 + np.arange(len(shares)), shares, 0.9, color=BLUE, label=f"These {len(seen)} cameras")
    for share, colour, dashes in ((50, ORANGE, "--"), (75, RED, ":")):
        axes.axhline(share, color=colour, linestyle=dashes)
    if quoting:
        points = zip(*quoted.IRIE_FIGURE_1.items(), strict=True)
        axes.plot(*points, "o", mfc="white", mec="black", label="Quoted: iWildCam's 323")
    axes.set(xlabel="Labels seen", ylabel="Cameras (cumulative, %)", yticks=range(0, 101, 25))
    axes.locator_params("x", integer=True)
    result.legend(loc="outside lower center", ncols=2, fontsize=9)
    return result


def validation_against_test(scores: Scores, variant: Variant) -> Figure:
    """The first runs' OOD scores along training."""
    picks = scores.picks(variant).head(3)
    result = figure(NARROW, 3)
    panels = result.subplots(1, len(picks), sharey=True, squeeze=False)[0]
    for axes, pick in zip(panels, picks.itertuples(), strict=True):
        log = scores.curves[(scores.curves.run == pick.run) & (scores.curves.metric == scores.metric)]
        for split, colour, dashes in (("val", BLUE, "-"), ("test", ORANGE, "--")):
            if len(curve := log[log.split == split]):
                axes.plot(curve.step, 100 * curve.value, dashes, color=colour, label=f"OOD {split}")
        axes.axvline(pick.step, color=GREY, linestyle=":", label="selected")
        axes.set(xlabel="Step", title=f"Seed {pick.seed}" + f", fold {pick.fold}" * (pick.folds > 1))
        axes.locator_params("x", nbins=3)
    panels[0].set_ylabel(f"{TITLES[scores.metric]} (%)")
    panels[0].locator_params("y", nbins=5)
    result.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, fontsize=9)
    return result


def confusion(scores: Scores, variant: Variant) -> Figure:
    """What each of the commonest test classes is taken for."""
    counts = pd.concat(scores.counts(variant, "test"))
    matrix = counts.pivot_table("n", "label", "prediction", "sum", fill_value=0)
    labels = sorted(matrix.sum(axis=1).nlargest(MOST_CLASSES).index)
    shares = 100 * matrix.div(matrix.sum(axis=1), axis=0).reindex(index=labels, columns=labels, fill_value=0)
    names = [short(scores.classes[each], 20) for each in labels]
    if (others := 100 - shares.sum(axis=1)).max() > 1e-6:
        shares["other"], names = others, [*names, "any other"]
    result = figure(NARROW, min(3.6 + 0.12 * len(labels), 5.6))
    axes = result.subplots()
    cells = axes.imshow(shares, "Blues", vmin=0, vmax=100, aspect="auto", interpolation="none")
    result.colorbar(cells, ticks=[0, 50, 100], label="% of the true class", location="bottom", aspect=40)
    if len(names) <= 11:
        for (y, x), share in np.ndenumerate(shares):
            ink = "white" if share > 55 else "black"
            axes.text(x, y, f"{share:.0f}", ha="center", va="center", color=ink, size=9)
    axes.set_xticks(range(len(names)), names, rotation=90, fontsize=8)
    axes.set_yticks(range(len(labels)), names[: len(labels)], fontsize=8)
    axes.set(xlabel="Predicted", ylabel="True", title=short(variant.title, 36))
    axes.grid(False)
    return result
