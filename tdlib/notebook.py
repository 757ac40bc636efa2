"""What the notebooks share: turning their parameters into a run, and showing it."""

import ast
import hashlib
import inspect
import io
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from html import escape
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import pooch
import torch
from IPython.display import HTML, Image, Markdown, display
from matplotlib.figure import Figure

from tdlib.augment.build import make_augmentation
from tdlib.data import store
from tdlib.data.dataset import Pixels, Rows
from tdlib.data.pictures import grid
from tdlib.data.sources import load_dataset
from tdlib.data.splits import all_for_training, resplit
from tdlib.errors import InputError, match_name
from tdlib.metrics import TITLES
from tdlib.needs import check_needs, data_fold, seen_by
from tdlib.record import Run
from tdlib.report.style import BLUE, GREY, ORANGE, figure, sheet
from tdlib.settings import Settings, make_settings
from tdlib.table import Table
from tdlib.train.loop import Progress, train

__all__ = ["Experiment", "published", "read_parameters", "show", "show_source", "show_table", "sliders"]
_PLACES = ["data", "out", "store_folder", "planned", "controls"]
_OF_A_RUN = [*Settings.model_fields, *_PLACES]
_OUR_CELL, _PAPERMILLS_CELL = "# Parameters:", "# Parameters\n"


def read_parameters(allowed: Sequence[str] = tuple(_OF_A_RUN), **defaults: Any) -> dict[str, Any]:
    """What the cell of parameters set when it last ran, and what papermill added to that.

    A misspelt name is refused, where papermill only warns. Other cells' variables are the reader's own.
    With `defaults`, only those names are allowed, and one that was deleted from the cell gets its default.
    """
    variables, allowed = vars(sys.modules["__main__"]), list(defaults or allowed)
    cells = variables.get("In", [])
    starts = [place for place, cell in enumerate(cells) if cell.startswith(_OUR_CELL)]
    if not starts:  # Exported as a script, or with the cell's first line removed.
        return defaults | {name: variables[name] for name in allowed if name in variables}
    ours, *later = cells[starts[-1] :]
    source = "\n".join([ours, *[cell for cell in later if cell.startswith(_PAPERMILLS_CELL)][-1:]])
    names = [
        node.id
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Name)
        and isinstance(node.ctx, ast.Store)
        and not node.id.startswith("PAPERMILL_")
    ]
    given = {match_name("parameter", name, allowed): variables[name] for name in names}
    for name, value in given.items():
        if isinstance(value, tuple):
            raise InputError(
                f"{name} is {value}, which is several values. Write a decimal with a point: 0.3."
            )
    variables.update(defaults | given)
    return defaults | given


class Experiment:
    """One run. `parameters` may hold any of `Settings`, and `data`, `out`, `store_folder` and `controls`.

    A study also passes the name that it `planned` for the run.
    """

    def __init__(self, method: str, parameters: Mapping[str, Any]) -> None:
        values = {name: parameters[name] for name in _OF_A_RUN if name in parameters}
        data, out, stored, planned, controls = (values.pop(name, None) for name in _PLACES)
        self.controls, self.in_study = str(controls).lower() not in ("false", "0", "no"), bool(planned)
        self.settings = settings = make_settings(values | {"method": method})
        whole = load_dataset(settings.dataset, data, settings.width_and_height)
        dataset = resplit(whole, settings.folds, data_fold(settings, whole), settings.split_seed)
        dataset = all_for_training(dataset) if settings.all_images else dataset
        if planned and settings.run_name(seen_by(settings, dataset).fingerprint) != planned:
            raise InputError(f"The data or the settings changed since the run {planned} was planned.")
        if not stored and dataset.evidence == "simulated" and settings.store != "never":
            stored = course_cache() / "store"  # Drawing the images takes as long as a short run.
            with suppress(store.NoRoom):
                for layer in settings.spec.layers:
                    store.build(dataset, stored, layer, 1, progress=False)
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
        print(f"{settings.spec.title} on {dataset.name} ({dataset.evidence}). Images: {sizes}.")

    def on_defaults(self, dataset: str, **saved: Any) -> bool:
        """Whether this is the run that the notebook was saved with, which copies of older ones ask."""
        usual = make_settings({"dataset": dataset, "method": self.settings.method, "lr": 3e-3, **saved})
        return self.settings == usual and self.out == Path(self._scratch.name)

    def examples(self, count: int = 8) -> tuple[Rows, torch.Tensor]:
        """Some training rows, and their images."""
        rows = self.dataset.examples(count)
        return rows, torch.from_numpy(self.dataset.images(rows))

    def show_images(self, rows: Mapping[str, Any], columns: Any = ()) -> None:
        """A sheet with a named row for each batch of images, and the numbers behind it."""
        batches = {name: np.asarray(images)[:, :3] for name, images in rows.items()}
        names = [self.dataset.classes[label] for label in self.dataset.table.label[list(columns)]]
        show(sheet(np.stack(list(batches.values())), list(batches), names), photograph=True)
        for name, images in batches.items():
            left, right = (round(half.mean()) for half in np.array_split(images, 2, axis=-1))
            print(f"{name}: brightness {left} (left) and {right} (right), deviation {images.std():.0f}")

    def train(self, into: Path | None = None, **changes: Any) -> Run:
        """Train, or resume, or find the finished run. `changes` replace settings, the method among them."""
        values = self.settings.model_dump()
        if "method" in changes:
            own = [*self.settings.spec.parameters, "definition"]
            values = {key: value for key, value in values.items() if key not in own}
            values["fold"] = data_fold(self.settings, self.dataset)
        settings = make_settings(values | changes)
        return train(
            settings,
            self.dataset,
            into or self.out,
            None if self.in_study else progress_bar(settings.spec.title),
        )

    def show_scores(self, run: Run) -> None:
        """The main metric on each split, at the checkpoint that the run's rule selects."""
        metric, rule = self.dataset.metric, run.rule(self.settings.select)
        scores = run.scores(rule).query("metric == @metric")
        listed = ", ".join(
            f"{split} {value:.1%}" for split, value in zip(scores.split, scores.value, strict=True)
        )
        print(
            f"{TITLES[metric]}: {listed}" if listed else "It trained on all images, so none is left to score."
        )

    def show_result(self, run: Run) -> float:
        """Draw the run's curves, print the selected checkpoint's scores, and return that on `test`."""
        if not self.dataset.scored_splits:
            print("It was trained on all images, so none is left to score it on.")
            return float("nan")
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
            f"trained: step {run.selected_steps[rule]};",
            ", ".join(f"{split} {x:.3f}" for split, x in scores.items()),
        )
        return float(scores["test"])


def course_cache() -> Path:
    """Where notebooks share simulated images and controls' runs. Any edit to the library starts a new one."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return pooch.os_cache("tdlib") / "course" / hashlib.sha256(sources).hexdigest()[:12]


def bar(text: str, done: int, total: int) -> HTML:
    return HTML(f'<progress value="{done}" max="{total}"></progress> {escape(text)}')


def progress_bar(title: str) -> Progress:
    """Show a bar, and return what `train` calls to move it. For a finished run it stays full."""
    handle = display(bar(title, 1, 1), display_id=True)

    def update(stage: Settings, step: int, steps: int) -> None:
        if handle and (step in (1, steps) or step % ceil(steps / 40) == 0):
            handle.update(bar(f"{stage.spec.title}: step {step} of {steps}", step, steps))

    return update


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
