import gc
import weakref

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from small_runs import EACH_ONCE, EACH_STAGE, SUITED, files, losses, run, settings_for, small, trainer_for
from torchvision.transforms.v2 import functional

from tdlib.errors import InputError
from tdlib.methods import METHODS
from tdlib.run import prepare
from tdlib.train import models, train
from tdlib.train.loop import Trainer
from tdlib.train.models import Classifier, Normalise
from tdlib.train.recorder import Diverged


@pytest.mark.parametrize(("method", "name"), SUITED)
def test_every_method_trains_on_every_simulator_that_it_suits(method, name, tmp_path):
    dataset, settings = small(name, ("test",)), settings_for(method, name, steps=5)
    initial = Trainer(prepare(settings, dataset)).objective.model.head.weight
    done = train(settings, dataset, tmp_path)
    assert done.finished and np.isfinite(done.log.value).all()
    logged = {("train", "loss"), *(("test", metric) for metric in dataset.metrics)}
    assert set(done.log.set_index(["step", "split", "metric"]).index) == {
        (step, *each) for step in range(1, 6) for each in logged
    }
    assert not load_file(done.weights_path(5))["head.weight"].equal(initial)


def test_the_loss_falls_and_the_mean_since_the_last_evaluation_is_logged(tmp_path):
    logged = run(tmp_path, steps=20).log.query("split == 'train'").value.to_numpy()
    each = torch.stack(losses(trainer_for("erm", steps=20), 20))
    assert logged == pytest.approx(each.view(5, 4).mean(dim=1).numpy())
    assert logged[-1] < 0.6 * logged[0]


@pytest.mark.parametrize(("method", "name"), EACH_ONCE)
def test_one_seed_gives_every_method_erms_initial_weights_and_order(method, name):
    ours, erms = trainer_for(method, name, seed=3), trainer_for("erm", name, seed=3)
    models = [each.objective.model for each in (ours, erms)]
    if METHODS[method].n_inputs > 1 or METHODS[method].pretrain_stage:  # Its head is wider, or drawn anew.
        models = [each.featurizer for each in models]
    torch.testing.assert_close(*(each.state_dict() for each in models), rtol=0, atol=0)
    if METHODS[method].sampler == "shuffled":
        assert all(np.array_equal(ours.sample(step), erms.sample(step)) for step in range(1, 12))


def test_another_seed_gives_other_weights_and_another_order():
    one, other = trainer_for("erm", seed=0), trainer_for("erm", seed=1)
    assert not one.objective.model.head.weight.equal(other.objective.model.head.weight)
    assert not np.array_equal(one.sample(1), other.sample(1))


@pytest.mark.parametrize(("method", "name"), [x for x in EACH_ONCE if "p" in METHODS[x[0]].parameters])
def test_augmentations_differ_between_epochs_and_not_with_the_workers(method, name):
    trainers = [trainer_for(method, name, workers=workers) for workers in (0, 1, 3)]
    alone, *threaded = (torch.cat([batch.images for batch in t.batches_for(range(1, 8))]) for t in trainers)
    assert all(each.equal(alone) for each in threaded)
    batches, rows, epoch = trainers[0].batches, [np.arange(24)], trainers[0].schedule.per_epoch
    assert not batches.for_training(rows, 1).images.equal(batches.for_training(rows, 1 + epoch).images)


@pytest.mark.parametrize(("method", "name"), EACH_STAGE)
def test_batches_made_at_once_differ_only_in_each_images_own_draw(method, name):
    trainers = [trainer_for(method, name, batches_at_once=count) for count in (1, 3)]
    singly, at_once = (list(each.batches_for(range(1, 8))) for each in trainers)
    for one, other in zip(singly, at_once, strict=True):
        assert one.targets.equal(other.targets) and one.domains.equal(other.domains)
        assert (one.parts, one.images.shape) == (other.parts, other.images.shape)
    same = all(one.images.equal(other.images) for one, other in zip(singly, at_once, strict=True))
    whole_batches = method in ("mixup", "cutmix", "pretraining", "noisy_student")
    assert same == (whole_batches or not METHODS[method].stochastic)


def test_batches_made_at_once_keep_each_image_with_its_row_and_draw_anew():
    trainer, dataset = trainer_for("flip", batches_at_once=4), small("sim-cameras")
    mirrored = []
    for step, batch in enumerate(trainer.batches_for(range(1, 41)), 1):
        plain = torch.from_numpy(dataset.images(*trainer.sample(step)))
        kept, flipped = ((batch.images == each).flatten(1).all(1) for each in (plain, plain.flip(-1)))
        assert (kept ^ flipped).all()
        mirrored.append(tuple(flipped.tolist()))
    assert len(set(mirrored)) > 30 and np.mean(mirrored) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(("method", "name"), EACH_ONCE)
def test_scoring_is_augmented_only_where_the_method_says_so(method, name):
    batches, rows = trainer_for(method, name).batches, small(name).rows("test")
    scored = torch.cat(list(batches.for_scoring(rows)))
    assert scored.equal(batches.plain(rows)) != METHODS[method].at_evaluation


@pytest.mark.parametrize(("method", "name"), EACH_ONCE)
def test_the_smallest_batch_and_an_odd_one_with_one_image_left_over(method, name):
    smallest = 4 if "domains_per_batch" in METHODS[method].parameters else 2
    assert torch.stack(losses(trainer_for(method, name, batch_size=smallest, steps=2), 2)).isfinite().all()
    assert len(small(name).rows("train")) % 35 == 1
    assert torch.stack(losses(trainer_for(method, name, batch_size=35, steps=2), 2)).isfinite().all()


@pytest.mark.parametrize("method", ["erm", "cdan", "coral", "irm", "group_dro"])
def test_mixed_precision_keeps_the_loss_in_float32_and_close(method):
    mixed, full = (losses(trainer_for(method, precision=x), 1)[0] for x in ("bfloat16", "float32"))
    assert mixed.dtype == torch.float32 and mixed != full
    assert mixed.item() == pytest.approx(full.item(), rel=0.02)


def test_a_first_step_that_overflows_float16_leaves_sgd_no_momentum():
    trainer = trainer_for("erm", precision="float16", optimizer="sgd", batch_size=2)
    trainer.scaler.load_state_dict(trainer.scaler.state_dict() | {"scale": 2.0**40})
    torch.use_deterministic_algorithms(True)  # Memory that was never written then reads as NaN.
    try:
        losses(trainer, 1)
    finally:
        torch.use_deterministic_algorithms(False)
    assert trainer.scaler.get_scale() == 2.0**39
    assert not any(state["momentum_buffer"].any() for state in trainer.optimizer.state.values())


def test_a_nan_fails_the_run_by_name(tmp_path):
    with pytest.raises(Diverged, match=r"sim-cameras-erm-seed0-\w+ diverged: NaN or infinity by step 2"):
        run(tmp_path, optimizer="sgd", lr=1e30)
    assert not list(tmp_path.glob("*/weights/*"))


def test_a_finished_run_is_left_alone_and_other_settings_get_another_folder(tmp_path):
    first = run(tmp_path, steps=1)
    written, content = first.log_path.stat().st_mtime_ns, files(first)
    assert run(tmp_path, steps=1, workers=0).folder == first.folder
    assert run(tmp_path, steps=1, lr=0.01).folder != first.folder
    assert (first.log_path.stat().st_mtime_ns, files(first)) == (written, content)


def test_each_rules_checkpoint_is_kept_and_gives_the_recorded_scores(tmp_path):
    dataset = small("sim-land")
    done = run(tmp_path, "fish", "sim-land", epochs=3, validate_every=2, within_epoch="validation", lr=0.02)
    picked = set(done.selected_steps.values())
    assert len(picked) > 1
    assert set(done.folder.glob("weights/*")) == {done.weights_path(step) for step in picked}
    model, rows = Classifier("small_cnn", False, dataset.size, 8).eval(), dataset.rows("test")
    for rule, step in done.selected_steps.items():
        model.load_state_dict(load_file(done.weights_path(step)))
        predicted = model(torch.from_numpy(dataset.images(rows))).argmax(dim=1).numpy()
        assert done.predictions(step).query("split == 'test'").prediction.tolist() == predicted.tolist()
        scores = done.scores(rule).set_index(["split", "metric"]).value
        assert scores["test", "accuracy"] == pytest.approx((predicted == dataset.table.label[rows]).mean())
    steps = done.log.groupby("split").step.agg(set)
    assert steps["val"] == {2, 4, 5, 7, 9, 10, 12, 14, 15}
    assert {5, 10, 15} <= steps["test"] < steps["val"]


def test_evaluating_more_often_does_not_change_the_training(tmp_path):
    seldom, often = run(tmp_path), run(tmp_path, evaluations=10)
    assert seldom.weights_path(10).read_bytes() == often.weights_path(10).read_bytes()


@pytest.mark.parametrize("model", ["test_resnet", "test_vit"])
def test_a_timm_model_trains(model, tmp_path):
    done = run(tmp_path, model=model, steps=2)
    assert done.finished and any(
        "blocks" in key or "layer1" in key for key in load_file(done.weights_path(2))
    )
    assert pd.notna(done.predictions(2).confidence).all()


@pytest.mark.parametrize("method", ["erm", "cdan", "fish"])
@pytest.mark.parametrize(("frozen", "kept"), [(0.5, 6), (0, 0)])
def test_only_the_first_pretrained_layers_stay_frozen(method, frozen, kept, monkeypatch):
    build = models._small_cnn
    monkeypatch.setattr(models, "_small_cnn", lambda _: build(False))
    trainer = trainer_for(method, pretrained=True, frozen=frozen, weight_decay=0.1)
    weights = list(trainer.objective.model.featurizer.parameters())
    before = [weight.clone() for weight in weights]
    losses(trainer, 4)
    assert list(map(torch.equal, before, weights)) == [True] * kept + [False] * (12 - kept)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "resnet500"}, "Did you mean 'resnet50'"),
        ({"pretrained": True}, "no pretrained weights"),
        ({"device": "cuda:99"}, "no device 'cuda:99'"),
    ],
)
def test_what_cannot_be_had_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        trainer_for("erm", **changes)


@pytest.mark.parametrize("shape", [(5, 3, 16, 24), (3, 3, 448, 448)])
def test_inputs_are_normalised_as_imagenet_and_laid_out_channels_last(shape, monkeypatch):
    images = torch.from_numpy(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    expected = functional.normalize(images.double() / 255, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    result = Normalise()(images)
    assert abs(result - expected).max() < 1e-6
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    for each in (result, Normalise()(images)):
        assert each.equal(result) and each.is_contiguous(memory_format=torch.channels_last)


def test_a_trainer_frees_its_model_without_waiting_for_the_garbage_collector():
    losses(trainer_for("erm"), 1)  # torch's first optimiser stays in the frames of its imports.
    gc.disable()
    try:
        losses(trainer := trainer_for("erm"), 2)
        model = weakref.ref(trainer.objective.model)
        del trainer
        assert model() is None
    finally:
        gc.enable()


def test_an_augmentations_own_random_weights_follow_the_seed_when_batches_are_made_at_once():
    class Tint(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("tint", torch.randint(256, (3, 1, 1), dtype=torch.uint8))

        def forward(self, images):
            return images ^ self.tint

    prepared, firsts = prepare(settings_for("erm", batches_at_once=2), small("sim-cameras"), Tint), []
    for before in (1, 2):
        torch.manual_seed(before)
        firsts.append(next(Trainer(prepared).batches_for(range(1, 2))).images)
    assert firsts[0].equal(firsts[1])
