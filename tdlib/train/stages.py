"""What a method trains before its own run: a teacher, or a featurizer. A stage is a run like any other."""

from tdlib.data.dataset import Dataset
from tdlib.methods import HPARAMS
from tdlib.needs import data_fold, seen_by
from tdlib.settings import Settings, make_settings
from tdlib.train.schedule import Schedule

_OF_THE_MODEL = {"dataset", "size", "model", "pretrained", "frozen", "probe", "views", "precision"}
_OF_THE_MACHINE = {"device", "workers", "store", "compile"}


def stage_before(settings: Settings, dataset: Dataset) -> tuple[Settings, Dataset] | None:
    """The settings and the data of the run that this one starts from, if it has one."""
    if settings.spec.pretrain_stage == "teacher":
        if settings.hparam("rounds") > 1:
            return settings.model_copy(update={"rounds": settings.hparam("rounds") - 1}), dataset
        shared = settings.model_dump(exclude={*HPARAMS, "definition"})
        teacher = {"method": settings.teacher, "fold": data_fold(settings, dataset)}
        return make_settings(shared | teacher), dataset
    if settings.spec.pretrain_stage == "pretraining" and (
        unlabelled := seen_by(settings, dataset).unlabelled
    ):
        return _pretraining(settings, len(dataset.rows("train"))), unlabelled
    return None


def _pretraining(settings: Settings, training_images: int) -> Settings:
    """WILDS's optimiser. Neither the seed nor fine-tuning's rate has a say, so all of them share it."""
    shared = {*_OF_THE_MODEL, *_OF_THE_MACHINE, "crops", "small_crops", "prototypes"}
    return make_settings(
        settings.model_dump(include=shared)
        | {
            "method": "swav",
            "pretraining": True,
            "optimizer": "larc",
            "lr": settings.hparam("pretrain_lr"),
            "weight_decay": 1e-6,
            "schedule": "cosine",
            "batch_size": settings.pretrain_batch_size or settings.batch_size,
            "epochs": settings.pretrain_epochs,
            "steps": settings.pretrain_steps or Schedule(settings, training_images).steps,
            "evaluations": max(5, (settings.pretrain_epochs or 0) // 4),  # Each saves its state.
        }
    )


def all_stages(settings: Settings, dataset: Dataset) -> list[tuple[Settings, Dataset]]:
    """Every run that this one needs, in order, and last itself."""
    before = stage_before(settings, dataset)
    return [*(all_stages(*before) if before else []), (settings, dataset)]
