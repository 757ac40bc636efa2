"""What a method trains before its own run: a teacher, or a featurizer. A stage is a run like any other."""

from tdlib.data.dataset import Dataset
from tdlib.methods import OWN_SETTINGS, PRETRAINING
from tdlib.needs import own_fold, seen_by
from tdlib.settings import Settings, make_settings
from tdlib.train.timeline import Timeline

_OF_THE_SPLITS = ("folds", "fold", "split_seed", "all_images", "select", "each_epoch", "validate_every")


def stage_before(settings: Settings, dataset: Dataset) -> tuple[Settings, Dataset] | None:
    """The settings and the data of the run that this one starts from, if it has one."""
    shared = settings.model_dump(exclude={*OWN_SETTINGS, "definition"})
    if settings.spec.after == "teacher":
        if settings.own("rounds") > 1:
            return settings.model_copy(update={"rounds": settings.own("rounds") - 1}), dataset
        return make_settings(
            shared | {"method": settings.teacher, "fold": own_fold(settings, dataset)}
        ), dataset
    if settings.spec.after == "pretraining" and (unlabelled := seen_by(settings, dataset).unlabelled):
        own = {
            **settings.model_dump(include=set(PRETRAINING.parameters)),
            "method": "swav",
            "pretraining": True,
            "lr": settings.pretrain_lr or settings.lr,
            "epochs": settings.pretrain_epochs,
            "steps": Timeline(settings, len(dataset.rows("train"))).steps,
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
