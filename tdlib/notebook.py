"""What the notebooks share: turning their parameters into a run, and showing it."""

import inspect
import io
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure

from tdlib.data import store
from tdlib.data.dataset import Pixels
from tdlib.data.pictures import grid
from tdlib.data.sources import load_dataset
from tdlib.data.splits import resplit
from tdlib.errors import InputError, known
from tdlib.methods import METHODS
from tdlib.metrics import TITLES
from tdlib.needs import check_needs
from tdlib.record import Run
from tdlib.report.style import BLUE, GREY, ORANGE, figure, sheet
from tdlib.settings import Settings, make_settings
from tdlib.table import Table
from tdlib.train import train
from tdlib.train.batches import make_augmentation

__all__ = ["Experiment", "check_parameters", "published", "show", "show_source", "show_table", "sliders"]
_PLACES = ["data", "out", "store_folder"]


def check_parameters(namespace: dict[str, Any], allowed: list[str]) -> dict[str, Any]:
    """A notebook's parameters. papermill only warns of a misspelt one, so the first call refuses it."""
    plain = str | int | float | Path | list | None
    given = {
        name: value
        for name, value in namespace.items()
        if isinstance(value, plain) and not name.startswith(("_", "PAPERMILL_")) and name not in ("In", "Out")
    }
    if namespace.get("_parameters_checked"):  # Later on, the other names are the reader's own variables.
        return {name: value for name, value in given.items() if name in allowed}
    checked = {known("parameter", name, allowed): value for name, value in given.items()}
    namespace.update(checked, _parameters_checked=True)
    return checked


class Experiment:
    """One run, set by a notebook's parameters: any of `Settings`, and `data`, `out` and `store_folder`."""

    def __init__(self, method: str, namespace: dict[str, Any]) -> None:
        values = check_parameters(namespace, [*Settings.model_fields, *_PLACES])
        data, out, stored = (values.pop(name, None) for name in _PLACES)
        self.settings = settings = make_settings(values | {"method": method})
        whole = load_dataset(settings.dataset, data, settings.width_and_height)
        dataset = resplit(whole, settings.folds, settings.fold, settings.split_seed)
        self.dataset = (
            store.attach(dataset, Path(stored)) if stored and settings.store != "never" else dataset
        )
        check_needs(settings, self.dataset)
        self.augmentation = make_augmentation(settings, self.dataset)
        self._scratch = tempfile.TemporaryDirectory()
        self.out = Path(out or self._scratch.name).expanduser()
        sizes = ", ".join(
            f"{split} {len(dataset.rows(split))}" for split in ["train", *dataset.scored_splits]
        )
        print(f"{METHODS[method].title} on {dataset.name} ({dataset.evidence}). Images: {sizes}.")

    def on_defaults(self, dataset: str, **saved: Any) -> bool:
        """Whether this is the run that the notebook was saved with, whose scores have a known range."""
        usual = make_settings({"dataset": dataset, "method": self.settings.method, "lr": 3e-3, **saved})
        return self.settings == usual and self.out == Path(self._scratch.name)

    def show_images(self, rows: Mapping[str, Any], columns: Any = ()) -> None:
        """A sheet with a named row for each batch of images, and the numbers behind it."""
        batches = {name: np.asarray(images) for name, images in rows.items()}
        names = [self.dataset.classes[label] for label in self.dataset.table.label[list(columns)]]
        show(sheet(np.stack(list(batches.values())), list(batches), names), photograph=True)
        for name, images in batches.items():
            halves = (round(half.mean()) for half in np.array_split(images, 2, axis=-1))
            print(f"{name}: mean {images.mean():.0f}, deviation {images.std():.0f}; left and right", *halves)

    def train(self, **changes: Any) -> Run:
        """Train, or resume, or find the finished run. `changes` replace settings, the method among them."""
        values = self.settings.model_dump()
        if "method" in changes:
            values = {
                key: value for key, value in values.items() if key not in METHODS[values["method"]].parameters
            }
        return train(make_settings(values | changes), self.dataset, self.out)

    def show_result(self, run: Run) -> float:
        """Draw the run's curves, print the selected checkpoint's scores, and return that on `test`."""
        metric, rule = self.dataset.metric, run.rule(self.settings.select)
        plot = figure(6.5, 2.8)
        axes, looks = plot.subplots(), {"id_val": (GREY, "s:"), "val": (BLUE, "o-"), "test": (ORANGE, "^--")}
        for split, (colour, marks) in looks.items():
            if len(curve := run.log[(run.log.split == split) & (run.log.metric == metric)]):
                axes.plot(curve.step, 100 * curve.value, marks, color=colour, markersize=4, label=split)
        axes.set(xlabel="Step", ylabel=f"{TITLES[metric]} (%)", title=f"One seed ({self.dataset.evidence})")
        plot.legend(loc="outside right center")
        show(plot)
        scores = run.scores(rule).query("metric == @metric").set_index("split").value
        print(f"{TITLES[metric]} at the checkpoint that {rule} selects")
        print(
            f"trained: step {run.picks[rule]};", ", ".join(f"{split} {x:.3f}" for split, x in scores.items())
        )
        return float(scores["test"])


def show(plot: Figure, photograph: bool = False) -> None:
    kind, file = "jpeg" if photograph else "png", io.BytesIO()
    plot.savefig(file, format=kind, dpi=90)
    display(Image(file.getvalue(), format=kind))


def show_table(table: Table) -> None:
    display(Markdown(table.markdown()))


def published(study: str) -> Path:
    """The folder of a published study, which a checkout has and an installed package does not."""
    if not (folder := Path(__file__).parents[1] / "outputs" / "published" / study).is_dir():
        raise InputError(f"The published study {study} is in a checkout of the project, and this is none.")
    return folder


def show_source(*parts: Any) -> None:
    """The library's own lines for some functions or classes."""
    display(Markdown("```python\n" + "\n\n".join(inspect.getsource(part) for part in parts) + "```"))


def sliders(draw: Callable[..., Pixels], **controls: Any) -> None:
    """Redraw a batch of images as the controls move. Each is (low, high, step), or a list of choices."""
    import ipywidgets

    widgets = {name: ipywidgets.interactive.widget_from_abbrev(each) for name, each in controls.items()}
    picture = ipywidgets.Image(format="jpeg")

    def redraw(_: Any = None) -> None:
        images, file = np.asarray(draw(**{name: each.value for name, each in widgets.items()})), io.BytesIO()
        grid(images[None]).save(file, "jpeg")
        picture.value = file.getvalue()

    for name, widget in widgets.items():
        widget.description = name
        widget.observe(redraw, "value")
    redraw()
    live = ipywidgets.VBox([*widgets.values(), picture])._repr_mimebundle_()
    display(live | {"text/plain": "Run this notebook in JupyterLab to get the sliders."}, raw=True)
