"""The one way from settings to a run: the images that it sees, its name, and the stage that comes first."""

from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from tdlib import backbones, codehash, devices, migrate, usercode
from tdlib.data import store as stores
from tdlib.data.dataset import EMPTY, Dataset
from tdlib.data.sources import load_dataset, source
from tdlib.data.splits import all_for_training, resplit
from tdlib.data.unlabelled import with_unlabelled
from tdlib.errors import InputError
from tdlib.given import with_objects
from tdlib.identity import library_code, run_name
from tdlib.kinds import Need
from tdlib.methods import HPARAMS, METHODS
from tdlib.record import Run
from tdlib.selection import AT_EPOCHS, usual_rule
from tdlib.settings import NOT_IDENTITY, OF_THE_SPLITS, Settings, make_settings

Data = Dataset | str | Path | None
"""A loaded dataset, or what `load_dataset` takes as `data`."""

_LACKS: dict[Need, str] = {
    "domains": "{method} needs two training domains or more, and {dataset} has one.",
    "foregrounds": "{method} needs masks or boxes, and {dataset} has neither. {remedy}; or leave it out.",
    "boxes": "{method} needs boxes, and {dataset} has none. {remedy}; or leave it out.",
    "backgrounds": "{method} needs backgrounds, and no training image of {dataset} has the label "
    f"'{EMPTY}'. Give the frames with no animal that label, or leave the method out with --methods.",
    "stain": "{method} needs stained tissue, and {dataset} has none.",
    "air": "{method} needs satellite images, and {dataset} has none.",
    "unlabelled": "{method} needs images without labels, and {dataset} has none. "
    "{unlabelled}; or leave it out.",
}
_BLIND_CUTOUT = "A box-aware {method} needs boxes, and {dataset} has none. {remedy}; or set box_aware=false."
_OF_THE_BACKBONE = {"model", "model_args", "pooling", "pretrained", "frozen"}
_PRETRAINING_SHARES = {"dataset", "size", *_OF_THE_BACKBONE, "probe", "views", "precision"}


@dataclass(frozen=True, eq=False)
class Prepared:
    """A run, before it trains."""

    settings: Settings
    """As it is really trained: with its size, its precision, and any object that was given."""
    dataset: Dataset = field(repr=False)
    """Its fold, at its size, as it trains on it and scores it."""
    name: str
    folds: int
    earlier: "Prepared | None" = field(repr=False)
    """The teacher, or the pretraining."""
    code: dict[str, str] = field(repr=False)
    """The hashes of the library's code that its name holds."""
    backbone: str = field(repr=False)
    """Likewise, that of the weights that it starts from."""
    augmentation: Any = field(default=None, repr=False)
    """The object that was given, if one was."""

    @property
    def rule(self) -> str:
        return self.settings.select or usual_rule(self.dataset.metric, self.dataset.scored_splits)

    @property
    def stages(self) -> list["Prepared"]:
        """Every run that it needs, in order, and last itself."""
        return [*(self.earlier.stages if self.earlier else []), self]

    def run(self, out: str | Path) -> Run:
        """Its folder in `out`: the one of its name, unless the same run is there under an earlier name."""
        named = Run(Path(out).expanduser() / self.name, self.rule)
        if named.metadata_path.exists():
            return named
        for name in migrate.earlier_names(self.settings, self.dataset, self.code):
            run = Run(named.folder.with_name(name), self.rule)
            if run.metadata_path.exists() and not run.corruption:
                stored = run.metadata["settings"]
                if (stored["size"], stored["precision"]) == (self.settings.size, self.settings.precision):
                    return run
        return named


def prepare(
    settings: Settings,
    data: Data = None,
    augmentation: Any = None,
    objective: Any = None,
    *,
    store: Path | None = None,
    fetch: bool = True,
) -> Prepared:
    """The run that these settings, this data and these objects make. It trains nothing and writes nothing.

    `store` is a folder of decoded images to read from. Pretrained weights are part of the name, so they are
    downloaded. Without `fetch` they are not, and if they are absent the name is not yet the final one.
    """
    whole = _whole(settings, data)
    store = (
        None if settings.store == "never" else store or (data.store if isinstance(data, Dataset) else None)
    )
    fold = dataset = split(settings, whole)
    _check_needs(settings, fold)
    if "unlabelled" in settings.spec.needs:
        half = settings.fold // fold.folds % 2
        dataset = fold.derived(("unlabelled", half), lambda: with_unlabelled(fold, half))
    if settings.pretraining and dataset.unlabelled:
        fold = dataset = dataset.unlabelled
    fingerprint = dataset.fingerprint
    dataset = dataset.alike(whole=whole, metric=settings.metric or whole.metric)
    if store:
        unlabelled = dataset.unlabelled and stores.attach(dataset.unlabelled, store)
        dataset = dataset.alike(store=store, stored=stores.attach(fold, store).stored, unlabelled=unlabelled)

    precision = devices.planned_precision(settings.precision, settings.device)
    settings = settings.model_copy(update={"size": "{}x{}".format(*dataset.size), "precision": precision})
    settings = with_objects(settings, dataset, augmentation, objective)
    before = _stage_before(settings, dataset)
    earlier = prepare(before, whole, store=store, fetch=fetch) if before else None
    code, backbone = (
        library_code(settings),
        backbones.weights_hash(settings.model, settings.pretrained, fetch),
    )
    name = run_name(settings, fingerprint, code, backbone, earlier and earlier.name)
    return Prepared(
        settings, dataset, name, count_folds(settings, whole), earlier, code, backbone, augmentation
    )


def split(settings: Settings, data: Data = None) -> Dataset:
    """The run's fold at the run's size, before any label in it is hidden. Runs on one fold share it."""
    whole = _whole(settings, data)
    size = settings.width_and_height or whole.size
    how = settings.folds, _data_fold(settings, whole), settings.split_seed
    if (metric := settings.metric or whole.metric) not in whole.metrics:
        raise InputError(f"The metric {metric} needs a `region` for each image, and {whole.name} has none.")

    def make() -> Dataset:
        dataset = resplit(whole if size == whole.size else replace(whole, size=size), *how)
        return (all_for_training(dataset) if settings.all_images else dataset).alike(
            whole=whole, metric=metric
        )

    return whole.derived((size, *how, settings.all_images, metric), make)


def count_folds(settings: Settings, dataset: Dataset) -> int:
    """A method that borrows half of the test images as unlabelled runs each fold once for each half."""
    twice = (whole := dataset.whole or dataset).transductive and "unlabelled" in settings.spec.needs
    return (settings.folds or whole.folds) * (2 if twice else 1)


def lacks(settings: Settings, dataset: Dataset) -> str:
    """What the method needs and this fold has not, in words; or else nothing."""
    missing = [_LACKS[need] for need in settings.spec.needs if need not in dataset.has]
    if settings.box_aware and "boxes" not in dataset.has:
        missing.append(_BLIND_CUTOUT)
    origin = source(settings.dataset)
    remedies = {"remedy": origin.boxes_from, "unlabelled": origin.unlabelled_from}
    return missing[0].format(method=settings.method, dataset=dataset.name, **remedies) if missing else ""


def with_method(settings: Settings, method: str, dataset: Dataset, **changes: Any) -> Settings:
    """The settings of a built-in method on the same fold, sharing every setting that both methods have."""
    shared = settings.model_dump(exclude={"definition", *HPARAMS.difference(METHODS[method].parameters)})
    return make_settings(shared | {"method": method, "fold": _data_fold(settings, dataset)} | changes)


def restore(run: Run) -> Settings:
    """A run's settings for labelling new images, with the copies of code and layout that it keeps."""
    metadata = run.metadata
    values = metadata["settings"]
    for part in (values["definition"] or {"parts": ()})["parts"]:
        place, _, name = part["target"].rpartition(":")
        if place.endswith(".py"):
            part["target"] = f"{run.code_path(part['source']) / PureWindowsPath(place).name}:{name}"
        files = usercode.files_of(part["target"]) if part["at_evaluation"] else {}
        if migrate.is_source(part["source"], files):
            part["source"] = codehash.of_files(files)
    if not values["probe"] and run.model_path.exists():
        values["model"] = f"{backbones.LOCAL}{run.model_path}"
    elif metadata.get("revision"):
        values["model"] = f"{values['model'].partition('@')[0]}@{metadata['revision']}"
    if values["probe"] and metadata["backbone"] not in (
        "",
        backbones.weights_hash(values["model"], values["pretrained"]),
    ):
        raise InputError(
            f"The weights of {values['model']} are not those that {run.folder.name} was trained on. "
            "Put those back, or train again."
        )
    return Settings(**values | {"precision": "float32" if values["precision"] == "float32" else "auto"})


def _whole(settings: Settings, data: Data) -> Dataset:
    if not isinstance(data, Dataset):
        return load_dataset(settings.dataset, data)
    if data.name != settings.dataset:
        raise InputError(f"The settings are for {settings.dataset}, but the dataset is {data.name}.")
    return data.whole or data


def _data_fold(settings: Settings, dataset: Dataset) -> int:
    """Which of the dataset's folds the run is on. One that does not exist is left for `resplit` to refuse."""
    exists = settings.fold < count_folds(settings, dataset)
    return settings.fold % (settings.folds or (dataset.whole or dataset).folds) if exists else settings.fold


def _check_needs(settings: Settings, dataset: Dataset) -> None:
    if missing := lacks(settings, dataset):
        raise InputError(missing)
    if settings.select and settings.select != "last":
        split, metric = settings.select.removesuffix(AT_EPOCHS).split(":")
        if split not in dataset.scored_splits or metric not in dataset.metrics:
            raise InputError(
                f"Cannot select by {settings.select}: {dataset.name} has no {metric} on {split}."
            )
        if settings.select.endswith(AT_EPOCHS) and not (settings.each_epoch or settings.validate_every):
            raise InputError(f"Selecting by {settings.select} needs each_epoch=true.")


def _stage_before(settings: Settings, dataset: Dataset) -> Settings | None:
    if settings.spec.pretrain_stage == "teacher":
        if settings.hparam("rounds") > 1:
            return settings.model_copy(update={"rounds": settings.hparam("rounds") - 1})
        return with_method(settings, settings.hparam("teacher"), dataset, **dict.fromkeys(HPARAMS))
    if settings.spec.pretrain_stage != "pretraining":
        return None
    # WILDS's optimiser. Neither the seed nor fine-tuning's rate has a say, so all of them share the stage.
    shared = {*_PRETRAINING_SHARES, *OF_THE_SPLITS, *NOT_IDENTITY, "crops", "small_crops", "prototypes"}
    stage = {
        "method": "swav",
        "pretraining": True,
        "select": None,
        "optimizer": "larc",
        "lr": settings.hparam("pretrain_lr"),
        "weight_decay": 1e-6,
        "schedule": "cosine",
        "batch_size": settings.pretrain_batch_size or settings.batch_size,
        "epochs": settings.pretrain_epochs,
        "steps": settings.pretrain_steps or settings.count_steps(len(dataset.rows("train"))),
        "evaluations": max(5, (settings.pretrain_epochs or 0) // 4),  # Each saves its state.
    }
    return make_settings(settings.model_dump(include=shared) | stage)
