"""The report's plots, the papers' among them. Each is drawn from records alone."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from tdlib.analyse import colours, robustness
from tdlib.analyse.scores import Row, Scores
from tdlib.metrics import TITLES
from tdlib.report.style import BLUE, COLOURS, FAMILIES, GREY, ORANGE, figure, short

_MARKERS = "osD^vPX<>ph"
MOST_CLASSES = 30
MOST_HOSPITALS = 6


def gains(scores: Scores) -> Figure:
    """Each seed's OOD score, beside each method's difference from the reference."""
    erm, rows = scores.reference, scores.rows
    result = figure(8.5, 1.2 + 0.3 * len(rows))
    left, *right = result.subplots(1, 2 if erm else 1, sharey=True, squeeze=False)[0]
    for place, row in enumerate(rows):
        colour, marker = FAMILIES[scores.method(row).family]
        each = 100 * scores.by_seed(row)
        sns.scatterplot(
            x=each, y=np.full(len(each), place), color=colour, marker=marker, s=_area(marker), ax=left
        )
        if erm and row != erm:
            estimate, low, high = 100 * np.array(scores.difference(row, erm).bounds)
            right[0].plot([low, high], [place, place], color=colour)
            right[0].scatter(estimate, place, _area(marker), colour, marker=marker)
    left.set_yticks(range(len(rows)), [short(row.title, 36) for row in rows])
    left.set(xlabel=f"OOD test {TITLES[scores.metric]} of each seed (%)", ylim=(len(rows) - 0.5, -0.5))
    for axes in right:
        axes.axvline(0, color=GREY, linewidth=1)
        axes.set_xlabel(f"Minus {short(erm and erm.title, 20)} (points, 95% interval)")
    return result


def id_against_ood(scores: Scores) -> Figure:
    """Figure 3 of Gao et al. Points can lie too close for labels, so each has a look of its own."""
    assert scores.id_split
    result = figure(8.5, max(4.2, 0.8 + 0.22 * len(scores.rows)))
    axes = result.subplots()
    used: set[tuple[str, str]] = set()
    for row in scores.rows:
        x, y = (100 * scores.by_seed(row, split) for split in (scores.id_split, "test"))
        colour, first = FAMILIES[scores.method(row).family]
        marker = next((each for each in first + _MARKERS if (colour, each) not in used), first)
        used.add((colour, marker))
        axes.errorbar(
            x.mean(), y.mean(), np.nan_to_num(y.sem()), np.nan_to_num(x.sem()), color=colour, lw=0.8
        )
        look: dict = {"marker": marker, "edgecolors": "white", "linewidths": 0.5, "zorder": 3}
        axes.scatter(x.mean(), y.mean(), 1.6 * _area(marker), colour, label=short(row.title, 36), **look)
    if fit := robustness.fit_line(scores):
        along = np.linspace(*np.clip(axes.get_xlim(), 0.01, 99.99))
        source = (
            "Probit fit to this study's ERM\nand standard augmentations" if fit.rows else "The line given"
        )
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
        axes.plot(along, 100 * fit(along / 100), "--", color=GREY, linewidth=1, label=source)
    axes.set(xlabel=f"ID {TITLES[scores.metric]} (%)", ylabel=f"OOD test {TITLES[scores.metric]} (%)")
    result.legend(loc="outside right center", fontsize=8)
    return result


def brightness(table: pd.DataFrame, classes: list[str]) -> Figure:
    """Figure 4 of Gao et al., from `colours.brightness_table`."""
    roles = table.assign(role=table.split.replace({"id_val": "train", "id_test": "train"}))
    hospitals = roles.groupby(["role", "domain"]).n.sum().sort_values(ascending=False, kind="stable")
    shown = hospitals.groupby("role").cumcount().sort_values(kind="stable").index[:MOST_HOSPITALS]
    shown = sorted(shown, key=lambda each: (["train", "val", "test"].index(each[0]), each[1]))
    result = figure(max(2 * len(shown), 6), 2.8)
    panels = result.subplots(1, len(shown), sharex=True, sharey=True, squeeze=False)[0]
    centres, lines = np.arange(table.bin.min() - 1, table.bin.max() + 2), {}
    for axes, (role, domain) in zip(panels, shown, strict=True):
        for label, cells in table[(table.domain == domain) & (table.label < len(COLOURS))].groupby("label"):
            shares = cells.groupby("bin").n.sum().reindex(centres, fill_value=0) / cells.n.sum()
            x, look = (
                (centres + 0.5) / colours.BINS,
                {"color": COLOURS[label], "linestyle": ["-", "--"][label % 2]},
            )
            (lines[label],) = axes.plot(x, shares, **look)
            axes.fill_between(x, shares, color=COLOURS[label], alpha=0.2, linewidth=0)
        axes.set(title=f"{short(domain, 16)} ({role})", xlabel="Mean brightness")
    panels[0].set_ylabel("Share of the class")
    result.legend(
        lines.values(), [short(classes[label]) for label in lines], loc="outside lower center", ncols=4
    )
    return result


def labels_per_camera(seen: pd.Series) -> Figure:
    """Figure 1 of Irie et al., from the number of labels that each camera sees."""
    result = figure(6, 3.2)
    axes = result.subplots()
    bars = {"binrange": (1, max(seen.max(), 8)), "color": BLUE, "shrink": 0.9, "linewidth": 0}
    sns.histplot(x=seen, cumulative=True, discrete=True, ax=axes, **bars)
    for share, dashes in ((0.5, "--"), (0.75, ":")):
        axes.axhline(share * len(seen), color=GREY, linestyle=dashes, label=f"{share:.0%} of the cameras")
    axes.set(xlabel="Labels seen", ylabel="Cameras (cumulative)")
    axes.locator_params(integer=True)
    result.legend(loc="outside lower center", ncols=2)
    return result


def validation_against_test(scores: Scores, row: Row) -> Figure:
    """The first runs' OOD scores along training."""
    picks = scores.picks(row).head(3)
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
    panels[0].legend(fontsize=8)
    return result


def confusion(scores: Scores, row: Row) -> Figure:
    """What each of the commonest test classes is taken for."""
    counts = pd.concat(scores.counts(row, "test"))
    matrix = counts.pivot_table("n", "label", "prediction", "sum", fill_value=0)
    labels = sorted(matrix.sum(axis=1).nlargest(MOST_CLASSES).index)
    guesses = sorted({*labels, *matrix.loc[labels].sum().loc[lambda n: n > 0].nlargest(MOST_CLASSES).index})
    shares = 100 * matrix.div(matrix.sum(axis=1), axis=0).reindex(index=labels, columns=guesses, fill_value=0)
    names = {each: short(scores.classes[each]) for each in guesses}
    result = figure(max(5, 3 + 0.2 * len(guesses)), max(3.8, 2.2 + 0.2 * len(labels)))
    axes = result.subplots()
    look = {
        "cmap": "Blues",
        "vmin": 0,
        "vmax": 100,
        "fmt": ".0f",
        "cbar_kws": {"label": "% of the true class"},
    }
    sns.heatmap(shares.to_numpy(), annot=len(guesses) <= 10, ax=axes, **look)
    for axis, classes, turn in ((axes.xaxis, guesses, 90), (axes.yaxis, labels, 0)):
        axis.set_ticks(
            np.arange(len(classes)) + 0.5, [names[each] for each in classes], rotation=turn, fontsize=8
        )
    axes.set(xlabel="Predicted", ylabel="True", title=short(row.title, 40))
    axes.grid(False)
    return result


def _area(marker: str) -> int:
    return 130 if marker == "*" else 36
