"""A diagnosis as figures, and the page that holds them."""

from pathlib import Path

import numpy as np

from tdlib.diagnose.diagnosis import DRAWS
from tdlib.diagnose.words import Words
from tdlib.metrics import TITLES
from tdlib.report.output import Output, render
from tdlib.report.section import Plot
from tdlib.report.style import BLUE, COLOURS, GREY, NARROW, ORANGE, figure, find_fonts, sheet, short
from tdlib.table import Table

_MOST_DOMAINS = 25


def by_domain(words: Words) -> Plot | None:
    if not (gap := words.found.gap):
        return None
    shown, metric = gap.by_domain[:_MOST_DOMAINS], words.found.dataset.metric.removeprefix("worst_region_")
    find_fonts(shown.index)
    plot, places = figure(NARROW, 1.5 + 0.22 * len(shown)), np.arange(len(shown))
    axes = plot.subplots()
    axes.hlines(places, 100 * shown.score, 100 * shown.expected, GREY, linewidth=1)
    axes.plot(100 * shown.expected, places, "o", color=GREY, mfc="white", label="ID, at its mix of classes")
    axes.plot(100 * shown.score, places, "o", color=BLUE, label="Held out")
    axes.set_yticks(places, [f"{short(name, 20)} ({count:,})" for name, count in shown.images.items()])
    axes.set(xlabel=f"The quick model's {TITLES[metric]} (%)", ylim=(len(shown) - 0.5, -0.5))
    plot.legend(loc="outside lower center", ncols=2)
    caption = f"The largest held-out {words.nouns}, with their counts of images. A score on few is noisy."
    return Plot("by-domain", f"{caption} The line is the part that class mix does not explain.", plot)


def parts(words: Words) -> Plot | None:
    if not (gap := words.found.gap):
        return None
    sizes, lows, highs = 100 * np.transpose(
        [each.bounds for each in (gap.whole, gap.class_mix, gap.appearance)]
    )
    axes = (plot := figure(NARROW, 2.2)).subplots()
    axes.barh(["Gap", "Class mix", "Appearance"], sizes, 0.6, color=[GREY, ORANGE, BLUE])
    axes.hlines(range(3), lows, highs, "black")
    axes.set(xlabel=f"Points of {TITLES[words.found.dataset.metric]}", ylim=(2.5, -0.5))
    return Plot("parts", "ID minus OOD, and the two parts that add up to it, with 95% intervals.", plot)


def properties(words: Words) -> Plot | None:
    if (found := words.found.properties).iloc[:, :3].isna().all(axis=None):
        return None
    plot, places = figure(NARROW, 1.6 + 0.42 * len(found)), np.arange(len(found))
    axes = plot.subplots()
    axes.barh(places - 0.26, 100 * found.domain, 0.26, color=GREY, label=f"Tells the {words.noun}")
    axes.barh(places, 100 * found.training, 0.26, color=ORANGE, label="Tells the label in training")
    axes.barh(places + 0.26, 100 * found.validation, 0.26, color=BLUE, label="Tells it in validation")
    axes.set_yticks(places, [name + "\n(shortcut)" * flag for name, flag in found.shortcut.items()])
    axes.set(xlabel="Skill (%)", xlim=(min(axes.get_xlim()[0], 0), 100), ylim=(len(found) - 0.5, -0.5))
    plot.legend(loc="outside lower center", ncols=2)
    caption = f"What tells the {words.noun} and not the label is a nuisance, which an augmentation can vary."
    return Plot("properties", caption, plot)


def two_axes(words: Words) -> Plot | None:
    if not len(found := 100 * words.found.augmentations[["domain", "label"]].dropna()):
        return None
    axes = (plot := figure(NARROW, 4 + 0.11 * len(found))).subplots()
    for number, (name, domain, label) in enumerate(found.itertuples()):
        colour = COLOURS[number % 6] if number else "black"
        axes.plot([found.domain.iloc[0], domain], [found.label.iloc[0], label], color="#ccc", zorder=1)
        axes.plot(domain, label, "so^DvP*Xp>h"[number % 11], color=colour, markersize=8, label=short(name))
    axes.invert_xaxis()
    axes.set(
        xlabel=f"Tells the {words.noun} (skill, %): hidden →", ylabel="Tells the label (skill, %): kept →"
    )
    plot.legend(loc="outside lower center", ncols=2, fontsize=9)
    caption = f"Further right, the {words.noun} is better hidden. Higher up, the label is better kept."
    return Plot("two-axes", caption, plot)


def draws(words: Words) -> Plot | None:
    if not len(images := words.found.draws):
        return None
    columns = ["original", *["draw"] * DRAWS, *[f"other {words.noun}"] * DRAWS][: images.shape[1]]
    plot = sheet(images, list(words.found.augmentations.index[1:]), columns)
    tall = plot.get_figheight()  # Make room for a title.
    plot.set_figheight(tall + 0.4)
    plot.axes[0].set_position(plot.axes[0].get_position().shrunk(1, tall / (tall + 0.4)))
    caption = f"One training image and its draws, beside real images of its label from other {words.nouns}."
    return Plot("draws", caption, plot)


def write_page(words: Words, folder: Path, images: bool = True) -> Path:
    """`diagnosis.html`, which holds its figures. Without `images` it shows none of the dataset's."""
    output, dataset, (_, made_of, helps) = Output(folder), words.found.dataset, words.answers
    find_fonts([words.noun, words.nouns])
    items: list[list[Plot | Table | None]] = [
        [by_domain(words)],
        [parts(words), properties(words), made_of.table],
        [two_axes(words), helps.table, draws(words) if images else None],
    ]
    for earlier in folder.glob("figures/*-draws.p[dn][fg]") if not images else ():
        output.ledger.remove(earlier)
    shown = [[output.save(dataset, item) for item in each if item] for each in items]
    return output.write("diagnosis.html", render("tdlib.diagnose", "page.html", words=words, shown=shown))
