"""What a method trains before its own run: a teacher, or a featurizer. A stage is a run like any other."""

from tdlib.data.dataset import Dataset
from tdlib.methods import HPARAMS, PRETRAINING
from tdlib.needs import data_fold, seen_by
from tdlib.settings import Settings, make_settings
from tdlib.train.schedule import Schedule

_OF_THE_SPLITS = ("folds", "fold", "split_seed", "all_images", "select", "each_epoch", "validate_every")


def stage_before(settings: Settings, dataset: Dataset) -> tuple[Settings, Dataset] | None:
    """The settings and the data of the run that this one starts from, if it has one."""
    shared = settings.model_dump(exclude={*HPARAMS, "definition"})
    if settings.spec.pretrain_stage == "teacher":
        if settings.hparam("rounds") > 1:
            return settings.model_copy(update={"rounds": settings.hparam("rounds") - 1}), dataset
        return make_settings(
            shared | {"method": settings.teacher, "fold": data_fold(settings, dataset)}
        ), dataset
    if settings.spec.pretrain_stage == "pretraining" and (
        unlabelled := seen_by(settings, dataset).unlabelled
    ):
        own = {
            **settings.model_dump(include=set(PRETRAINING.parameters)),
            "method": "swav",
            "pretraining": True,
            "lr": settings.pretrain_lr or settings.lr,
            "epochs": settings.pretrain_epochs,
            "steps": Schedule(settings, len(dataset.rows("train"))).steps,
            "evaluations": max(
                settings.evaluations, (settings.pretrain_epochs or 0) // 4
            ),  # Each saves its state.
        }
        stage = make_settings(
            {key: value for key, value in shared.items() if key not in _OF_THE_SPLITS} | own
        )
        return stage, unlabelled
    return None


def all_stages(settings: Settings, dataset: Dataset) -> list[tuple[Settings, Dataset]]:
    """Every run that this one needs, in order, and last itself."""
    before = stage_before(settings, dataset)
    return [*(all_stages(*before) if before else []), (settings, dataset)]
