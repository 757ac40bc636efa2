"""`train(..., augmentation=, objective=)`: the object that is given is the one that trains."""

import numpy as np
import pandas as pd
import pytest
import torch
from small_runs import EACH_ONCE, losses, settings_for, small, trainer_for
from torch.nn.functional import cross_entropy

from tdlib.augment import CopyPaste, Crop, Flip, StainJitter
from tdlib.augment.build import draw, make_augmentation
from tdlib.errors import InputError
from tdlib.methods import METHODS
from tdlib.run import prepare
from tdlib.settings import make_settings
from tdlib.train import train
from tdlib.train.loop import Trainer
from tdlib.train.objectives.coral import Coral

ROWS = np.arange(8)


def prepared(method="erm", name="sim-hospitals", augmentation=None, objective=None, **changes):
    return prepare(settings_for(method, name, **changes), small(name), augmentation, objective)


def invert(images):
    return 255 - images


@pytest.mark.parametrize(("method", "name"), [each for each in EACH_ONCE if METHODS[each[0]].augmentation])
def test_the_librarys_object_names_the_same_run_even_after_it_has_drawn(method, name):
    plain = prepared(method, name)
    augmentation = make_augmentation(plain.settings, plain.dataset)
    assert not draw(augmentation, plain.dataset, ROWS).equal(draw(None, plain.dataset, ROWS))
    given = prepared(method, name, augmentation)
    assert given.name == plain.name and Trainer(given).batches.augmentation is augmentation


def test_so_does_the_object_that_it_builds_for_a_composition():
    plain = prepared(augmentation=invert)
    parts = [{"role": "built-in", "target": "stain_jitter"}, plain.settings.definition.parts[-1]]
    settings = make_settings({"dataset": "sim-hospitals", "method": "both", "definition": {"parts": parts}})
    chain = make_augmentation(settings, plain.dataset)
    assert prepare(settings, plain.dataset, chain).name == prepare(settings, plain.dataset).name


def test_its_other_values_become_the_settings():
    assert (
        prepared("stain_jitter", augmentation=StainJitter(0.3, p=0.5)).name
        == prepared("stain_jitter", sigma=0.3, p=0.5).name
    )
    odd = prepared("copy_paste_same_y", "sim-cameras", CopyPaste(small("sim-cameras"), same_y=False))
    assert odd.settings.method == "CopyPaste" and odd.settings.spec.layers == ("images", "foregrounds")


def test_a_function_replaces_the_methods_augmentation_and_is_reported_as_a_method(tmp_path):
    given = prepared("stain_jitter", augmentation=invert, steps=2, evaluations=1)
    batches = Trainer(given).batches
    assert batches.for_training([ROWS], 1).images.equal(255 - batches.plain(ROWS))
    assert batches.as_scored(ROWS).equal(batches.plain(ROWS))
    run = train(
        settings_for("stain_jitter", "sim-hospitals", steps=2, evaluations=1),
        given.dataset,
        tmp_path,
        augmentation=invert,
    )
    assert run.folder.name == given.name and run.metadata["settings"]["method"] == "invert"
    assert prepare(make_settings(run.metadata["settings"]), given.dataset).name == given.name


def test_the_method_keeps_its_objective_and_its_sampler():
    trainer = Trainer(prepared("coral", "sim-cameras", lambda images: images))
    assert trainer.settings.method == "coral_lambda"
    assert losses(trainer, 3) == losses(trainer_for("coral"), 3)


def test_a_function_gets_what_it_names():
    def needy(images, rows, rng, dataset, sigma, strength=7):
        assert (sigma, strength) == (0.25, 7) and isinstance(rng, np.random.Generator)
        return torch.from_numpy(dataset.images(rows[::-1]))

    batches = Trainer(prepared("stain_jitter", augmentation=needy, sigma=0.25)).batches
    assert batches.for_training([ROWS], 1).images.equal(batches.plain(ROWS[::-1]))


class Black(Crop):
    def change(self, images, chosen, rows, rng):
        images[chosen] = 0


class Negative(Flip):
    flips = False

    def change(self, images, chosen, rows, rng):
        images[chosen] = 255 - images[chosen]


def test_a_subclass_is_applied_wherever_the_methods_own_would_be():
    scoring = Trainer(prepared("crop", "sim-cameras", Black(small("sim-cameras")))).batches
    assert not scoring.as_scored(ROWS).any()

    probing = Trainer(prepared("flip", augmentation=Negative(p=0.25), probe=True, views=1)).batches
    expected = probing.cache.backbone.features(255 - probing.plain(ROWS)).numpy()
    assert probing.settings.p == 0.25 and probing.copies[0][0, ROWS] == pytest.approx(expected, abs=1e-6)

    student = Trainer(prepared("noisy_student", augmentation=Negative())).batches
    unlabelled = student.of(student.settings, student.dataset.unlabelled)
    assert unlabelled.for_training([ROWS], 1).images.equal(255 - unlabelled.plain(ROWS))


def test_an_augmentation_that_was_built_on_another_fold_is_refused():
    """Its backgrounds would come from the cameras that the run is tested on."""
    with pytest.raises(InputError, match="another size, fold"):
        prepared("copy_paste_same_y", "sim-cameras", CopyPaste(small("sim-cameras")), folds=2)


def test_an_objective_is_the_librarys_class_a_subclass_or_a_function(tmp_path):
    class Doubled(Coral):
        def loss(self, batch, step):
            return 2 * super().loss(batch, step)

    def plain(logits, targets):
        return cross_entropy(logits, targets)

    usual, doubled, bare = (prepared("coral", objective=each) for each in (Coral, Doubled, plain))
    assert usual.name == prepared("coral").name and len({usual.name, doubled.name, bare.name}) == 3
    assert losses(Trainer(doubled), 1)[0] == 2 * losses(Trainer(usual), 1)[0]
    ours, control = (
        train(
            settings_for(method, steps=3, evaluations=1), small("sim-cameras"), tmp_path, objective=objective
        )
        for method, objective in (("coral", plain), ("erm_by_domain", None))
    )
    pd.testing.assert_frame_equal(ours.log, control.log)


def test_a_module_that_is_given_as_the_objective_has_its_own_weights_trained():
    class Tempered(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = torch.nn.Parameter(torch.ones(()))

        def forward(self, logits, targets):
            return cross_entropy(self.scale * logits, targets)

    losses(Trainer(prepared(objective=(theirs := Tempered()))), 2)
    assert theirs.scale != 1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"augmentation": 0.1}, "must be a function"),
        ({"augmentation": lambda images, sigma: images}, "erm has no setting 'sigma'"),
        ({"augmentation": lambda images: images / 2}, "must return a uint8 tensor"),
        ({"objective": Coral}, "has no setting|must return"),
    ],
)
def test_what_cannot_train_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        losses(Trainer(prepared("erm_by_domain" if "objective" in given else "erm", **given)), 1)
