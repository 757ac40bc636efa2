"""What the notebooks show: images, curves, tables, sliders and progress."""

import io
from collections.abc import Callable, Mapping
from html import escape
from math import ceil
from typing import Any

import numpy as np
import torch
from IPython import get_ipython
from IPython.display import HTML, Image, Markdown, display
from matplotlib.figure import Figure
from torch import Tensor

from tdlib.augment.build import draw
from tdlib.data.dataset import SPLIT_TITLES, Dataset, Rows
from tdlib.data.pictures import grid
from tdlib.metrics import TITLES
from tdlib.record import Run
from tdlib.report.style import figure, sheet
from tdlib.settings import Settings
from tdlib.table import Table
from tdlib.train.loop import Progress

_MARKS = {"train": "C6o-", "id_val": "C5s:", "id_test": "C2o:", "val": "C0^-", "test": "C1D-"}


def by_hand() -> bool:
    """Whether someone runs the cells. papermill tells the kernel that nobody is there to answer `input()`."""
    kernel = getattr(get_ipython(), "kernel", None)
    return kernel is None or bool(kernel.get_parent()["content"].get("allow_stdin"))


def panels(count: int = 1, width: float = 3.4, height: float = 2.9, **options: Any) -> tuple[Any, Any]:
    """A figure in the project's style, and its axes side by side."""
    plot = figure(count * width, height)
    return plot, plot.subplots(1, count, **options)


def show(plot: Figure, photograph: bool = False) -> None:
    kind, file = "jpeg" if photograph else "png", io.BytesIO()
    plot.savefig(file, format=kind, dpi=90)
    display(Image(file.getvalue(), format=kind))


def show_markdown(text: str) -> None:
    display(Markdown(text))


def show_table(table: Table) -> None:
    show_markdown(table.markdown())


def examples(dataset: Dataset, count: int = 8) -> tuple[Rows, Tensor]:
    """Some training rows, and their images."""
    rows = dataset.examples(count)
    return rows, torch.from_numpy(dataset.images(rows))


def show_images(named: Mapping[str, Any], dataset: Dataset | None = None, rows: Any = ()) -> None:
    """A sheet with a row for each batch, and the numbers behind it. The `rows` of `dataset` label it."""
    batches = {name: np.asarray(images)[:, :3] for name, images in named.items()}
    labels = (
        [dataset.classes[each] for each in dataset.table.label[list(rows)] if each >= 0] if dataset else []
    )
    show(sheet(np.stack(list(batches.values())), list(batches), labels), photograph=True)
    for name, images in batches.items():
        left, right = (round(half.mean()) for half in np.array_split(images, 2, axis=-1))
        print(f"{name}: brightness {left} (left) and {right} (right), deviation {images.std():.0f}")


def show_draws(augmentation: Any, dataset: Dataset, draws: int = 2) -> None:
    """Training images, and what training makes of them."""
    rows, images = examples(dataset)
    names = [f"draw {n + 1}" for n in range(draws)] if draws > 1 else ["as trained on"] * draws
    drawn = {name: draw(augmentation, dataset, rows, seed) for seed, name in enumerate(names)}
    show_images({"original": images, **drawn}, dataset, rows)


def plot_curves(run: Run) -> None:
    """The main metric on each split over the run; or the loss, if it has nothing to score."""
    data, log = run.metadata["data"], run.log
    metric = data["metric"] if data["splits"] else "loss"
    curves = log[log.metric == metric].pivot(index="step", columns="split", values="value")
    plot, axes = panels(width=6.5, height=2.7)
    for split in data["splits"] or ["train"]:
        curve = curves[split].dropna() * (100 if data["splits"] else 1)
        axes.plot(curve, _MARKS[split], markersize=4, label=SPLIT_TITLES.get(split, split))
    unit = f"{TITLES[metric]} (%)" if data["splits"] else "Loss"
    axes.set(xlabel="Step", ylabel=unit, title=f"One seed ({data['evidence']})")
    plot.legend(loc="outside right center")
    show(plot)
    if last := curves.iloc[-1][data["splits"]].dropna().to_dict():
        print(
            "After the last step:",
            ", ".join(f"{SPLIT_TITLES[split]} {score:.1%}" for split, score in last.items()),
        )


def progress_bar(title: str) -> Progress:
    """Show a bar, and return what `train` calls to move it. For a finished run it stays full."""

    def bar(text: str, done: int, total: int) -> HTML:
        return HTML(f'<progress value="{done}" max="{total}"></progress> {escape(text)}')

    handle = display(bar(title, 1, 1), display_id=True)

    def update(stage: Settings, step: int, steps: int) -> None:
        if handle and (step in (1, steps) or step % ceil(steps / 40) == 0):
            handle.update(bar(f"{stage.spec.title}: step {step} of {steps}", step, steps))

    return update


def sliders(make: Callable[..., Any], dataset: Dataset, **controls: Any) -> None:
    """Draw what `make` builds, as the controls move. Each is (low, high, step), or a list."""
    hint = {"text/plain": "Run this notebook in JupyterLab to get the sliders."}
    if not by_hand():
        display(hint, raw=True)
        return
    import ipywidgets

    widgets = {name: ipywidgets.interactive.widget_from_abbrev(each) for name, each in controls.items()}
    picture = ipywidgets.Image(format="jpeg")

    def redraw(_: Any = None) -> None:
        augmentation, file = make(**{name: each.value for name, each in widgets.items()}), io.BytesIO()
        grid(draw(augmentation, dataset, dataset.examples(8)).numpy()[None]).save(file, "jpeg")
        picture.value = file.getvalue()

    for name, widget in widgets.items():
        widget.description = name
        widget.observe(redraw, "value")
    redraw()
    display(ipywidgets.VBox([*widgets.values(), picture])._repr_mimebundle_() | hint, raw=True)
