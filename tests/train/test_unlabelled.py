"""Noisy Student and SwAV: their formulas, their stages, and that no hidden label reaches training."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from scipy.ndimage import gaussian_filter
from scipy.special import log_softmax
from small_runs import files, run, settings_for, small, trainer_for

from tdlib.augment.random_view import LARGE, SMALL, blur, draw_windows
from tdlib.data import load_dataset
from tdlib.data.splits import resplit
from tdlib.data.unlabelled import with_unlabelled
from tdlib.errors import InputError
from tdlib.record import Run
from tdlib.report import write_report
from tdlib.run import prepare
from tdlib.train import train
from tdlib.train.larc import Larc
from tdlib.train.loop import Trainer
from tdlib.train.objectives.swav import sinkhorn, swapped_loss

BOTH = ["noisy_student", "swav"]


def caron_sinkhorn(scores):
    """Appendix A of Caron et al., in float64."""
    plan = np.exp(scores / 0.03).T
    plan /= plan.sum()
    for _ in range(3):
        plan *= (1 / len(plan) / plan.sum(axis=1))[:, None]
        plan *= 1 / plan.shape[1] / plan.sum(axis=0)
    return (plan / plan.sum(axis=0)).T


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("large", "crops"), [(2, 2), (2, 4), (6, 6)])
def test_sinkhorn_and_the_swapped_loss_follow_their_formulas(seed, large, crops):
    scores = np.random.default_rng(seed).uniform(-1, 1, (crops, 5 + seed, 7))
    ours = torch.tensor(scores, dtype=torch.float32, requires_grad=True)
    np.testing.assert_allclose(sinkhorn(ours[0]), caron_sinkhorn(scores[0]), atol=2e-5)
    pairs = [(one, other) for one in range(large) for other in range(crops) if other != one]
    logs, slope = log_softmax(scores / 0.1, axis=-1), np.zeros_like(scores)
    expected = np.mean([-(caron_sinkhorn(scores[a]) * logs[b]).sum(axis=1).mean() for a, b in pairs])
    for a, b in pairs:  # No gradient passes through the shares.
        slope[b] += (np.exp(logs[b]) - caron_sinkhorn(scores[a])) / 0.1 / len(pairs) / scores.shape[1]
    (loss := swapped_loss(ours, large)).backward()
    assert loss.item() == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose(ours.grad, slope, atol=1e-4)


@pytest.mark.parametrize("scale", [LARGE, SMALL])
def test_a_crop_lies_within_the_image_and_covers_its_share(scale):
    windows = draw_windows(2000, scale, np.random.default_rng(0))
    sides = windows[:, [0, 1], [0, 1]]
    assert (abs(sides) + abs(windows[:, :, 2]) <= 1 + 1e-9).all()
    assert scale[0] <= abs(sides).prod(axis=1).min() < abs(sides).prod(axis=1).max() <= scale[1]
    assert 0.45 < (sides[:, 0] < 0).mean() < 0.55


def test_the_blur_is_scipys():
    image = np.random.default_rng(0).integers(256, size=(3, 30, 40), dtype=np.uint8)
    ours = blur(torch.from_numpy(image)[None], np.array([1.5]))[0].numpy()
    assert abs(ours - gaussian_filter(image.astype(float), (0, 1.5, 1.5)))[:, 7:-7, 7:-7].max() < 0.6


def test_the_student_adds_two_cross_entropies_and_the_second_has_its_teachers_labels(tmp_path):
    settings = settings_for("noisy_student", p=0)
    teacher = run(tmp_path)
    trainer = Trainer(prepare(settings, small("sim-cameras")), teacher)
    batch, model = (
        trainer.collate(trainer.sample(1), 1),
        trainer._model(load_file(teacher.init_checkpoint)).eval(),
    )
    guesses = torch.stack([model(each).argmax(1) for each in (batch.images[8:], batch.images[8:].flip(-1))])
    assert batch.parts == [8, 8] and (guesses == batch.targets[8:].argmax(1)).any(dim=0).all()

    student = trainer.objective.model
    torch.manual_seed(1)
    kept = torch.nn.functional.dropout(torch.ones(16, 128), 0.5)
    logits = student.head(student.features(batch.images) * kept).detach().double().numpy()
    each = -(batch.targets.numpy() * log_softmax(logits, axis=1)).sum(axis=1)
    torch.manual_seed(1)
    assert trainer.objective.loss(batch, 1).item() == pytest.approx(
        each[:8].mean() + each[8:].mean(), rel=1e-5
    )


def test_the_student_starts_from_its_teacher_under_fixmatchs_schedule_and_cutout(tmp_path):
    settings, teacher = settings_for("noisy_student"), run(tmp_path)
    trainer = Trainer(prepare(settings, small("sim-cameras")), teacher)
    start = trainer.objective.model.state_dict()
    assert all(torch.equal(start[name], x) for name, x in load_file(teacher.init_checkpoint).items())
    assert [trainer.schedule.rate(step) for step in (1, 2, 10)] == pytest.approx([1, 2**-0.75, 10**-0.75])
    images = trainer.collate(trainer.sample(1), 1).images
    assert (images == torch.tensor([125, 123, 114])[:, None, None]).all(dim=1).any(dim=(1, 2)).sum() > 10


def test_larc_follows_its_formula():
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=(3, 4)), np.zeros(4)]
    ours = [torch.nn.Parameter(torch.tensor(each)) for each in weights]
    optimizer, speeds = Larc([{"params": ours, "lr": 0.8}], 0.9, 0.01), [0, 0]
    for _ in range(3):
        for place, weight in enumerate(weights):
            ours[place].grad = torch.tensor(slope := rng.normal(size=weight.shape))
            if length := np.linalg.norm(weight):
                slope = (slope + 0.01 * weight) * 0.001 * length / (np.linalg.norm(slope) + 0.01 * length)
            speeds[place] = 0.9 * speeds[place] + slope
            weight -= 0.8 * speeds[place]
        optimizer.step()
    for one, other in zip(ours, weights, strict=True):
        np.testing.assert_allclose(one.detach(), other, rtol=1e-7)


def test_all_seeds_share_one_pretraining_with_wildss_optimiser(tmp_path):
    one, other = (run(tmp_path, "swav", "sim-hospitals", seed=seed, lr=1e-12) for seed in (0, 1))
    assert one.compute[0] == other.compute[0]
    stage = Run(tmp_path / one.compute[0]["run"]).metadata["settings"]
    found = [stage[name] for name in ("optimizer", "lr", "weight_decay", "schedule")]
    assert found == ["larc", 0.7875, 1e-6, "cosine"]
    heads = [load_file(each.weights_path(10))["head.weight"] for each in (one, other)]
    assert not torch.allclose(*heads, atol=1e-3)


def lending(name="sim-hospitals"):
    """A dataset that, like the real samples, has no unlabelled images of its own."""
    table = small(name).table
    table = table.assign(group=table.group.mask(table.split == "test", table.index.astype(str)))
    return replace(small(name), table=table, read_unlabelled=None, transductive=True)


@pytest.mark.parametrize("method", BOTH)
def test_no_hidden_label_reaches_training(method, tmp_path):
    honest = lending()
    hidden = honest.table.image.isin(with_unlabelled(honest).unlabelled.table.image)
    lying = replace(honest, table=honest.table.assign(label=(honest.table.label + hidden) % 2))
    settings = settings_for(method, "sim-hospitals")
    one, other = (train(settings, each, tmp_path / str(n)) for n, each in enumerate([honest, lying]))
    assert (
        hidden.sum() == 5
        and files(one)["weights/step-10.safetensors"] == files(other)["weights/step-10.safetensors"]
    )
    pd.testing.assert_frame_equal(one.log, other.log)
    assert not one.predictions(10).image.isin(honest.table.image[hidden]).any()


@pytest.mark.parametrize("method", BOTH)
def test_the_unlabelled_images_do_reach_training(method, tmp_path):
    dataset = small("sim-hospitals")
    found = dataset.read_unlabelled()
    turned = found._replace(read_image=lambda name: found.read_image(name).rotate(90), content="turned")
    settings = settings_for(method, "sim-hospitals")
    one, other = (
        train(settings, each, tmp_path)
        for each in (dataset, replace(dataset, read_unlabelled=lambda: turned))
    )
    assert one.folder != other.folder and one.log.value[0] != other.log.value[0]


@pytest.mark.parametrize("name", ["sim-cameras", "sim-hospitals"])
def test_a_simulators_unlabelled_images_are_new_ones_from_the_test_domains(name):
    whole = load_dataset(name)
    table = with_unlabelled(whole).unlabelled.table
    assert set(table.label) == {-1} and set(table.domain) == set(whole.table.domain[whole.rows("test")])
    assert not table.image.isin(whole.table.image).any()


@pytest.mark.parametrize(
    ("name", "folds"), [("brca-m2c", None), ("cct-night", 3), ("utrecht-to-radboud", None)]
)
def test_a_samples_two_halves_score_each_test_image_once_and_never_a_group_that_they_saw(
    name, folds, samples
):
    whole = load_dataset(name, samples)
    for fold in range(folds or whole.folds):
        dataset, scored = resplit(whole, folds, fold), []
        for half in (with_unlabelled(dataset, 0), with_unlabelled(dataset, 1)):
            seen = dataset.groups[dataset.table.image.isin(half.unlabelled.table.image)]
            assert not dataset.groups[half.table.split.isin(half.scored_splits)].isin(seen).any()
            scored += half.rows("test").tolist()
        assert sorted(scored) == dataset.rows("test").tolist()


def test_a_dataset_with_no_unlabelled_images_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs images without labels"):
        train(settings_for("swav"), replace(small("sim-cameras"), read_unlabelled=None), tmp_path)


def test_a_teacher_is_the_very_run_of_its_method_and_a_student_can_be_the_next(tmp_path):
    erm, first = run(tmp_path), run(tmp_path, "noisy_student")
    second = run(tmp_path, "noisy_student", rounds=2)
    assert [(each["run"], each["images"]) for each in second.compute] == [
        (erm.folder.name, 80),
        (first.folder.name, 160),
        (second.folder.name, 160),
    ]
    assert len(list(tmp_path.iterdir())) == 3


def test_fine_tuning_starts_from_one_shared_pretraining_even_if_its_weights_were_deleted(tmp_path):
    first = run(tmp_path, "swav", pretrain_lr=5, lr=1e-12)
    stage = Run(tmp_path / first.compute[0]["run"])
    start, end = load_file(stage.init_checkpoint), load_file(first.weights_path(10))
    fresh = trainer_for("erm").objective.model.state_dict()
    assert torch.allclose(start["featurizer.0.weight"], end["featurizer.0.weight"])
    assert not torch.allclose(start["featurizer.0.weight"], fresh["featurizer.0.weight"], atol=1e-3)
    stage.init_checkpoint.unlink()
    record, written = files(stage), stage.log_path.stat().st_mtime_ns
    second = run(tmp_path, "swav", pretrain_lr=5, lr=2e-12)
    assert second.compute[0] == first.compute[0]
    assert torch.allclose(
        start["featurizer.0.weight"], load_file(second.weights_path(10))["featurizer.0.weight"]
    )
    assert (files(stage), stage.log_path.stat().st_mtime_ns) == (record, written)


@pytest.mark.parametrize("probe", [False, True])
@pytest.mark.parametrize("method", BOTH)
def test_killed_in_each_stage_it_resumes_to_the_same_bytes(method, probe, tmp_path):
    settings, dataset, seen = settings_for(method, probe=probe), small("sim-cameras"), set()

    def kill(stage, step, steps):
        if step == 5 and stage not in seen:
            seen.add(stage)
            raise KeyboardInterrupt

    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train(settings, dataset, tmp_path, kill)
    assert files(train(settings, dataset, tmp_path)) == files(train(settings, dataset, tmp_path / "unbroken"))


@pytest.mark.slow
def test_both_halves_are_pooled_and_reported_beside_a_method_that_ran_once(tmp_path):
    dataset = lending()
    for method, fold in [
        ("stain_jitter", 0),
        ("randaugment", 0),
        *((method, fold) for method in BOTH for fold in (0, 1)),
    ]:
        train(settings_for(method, "sim-hospitals", fold=fold, evaluations=1), dataset, tmp_path)
    report = write_report(tmp_path, images=False)
    claim = report.claims.set_index("claim").loc["beats-unlabelled"]
    assert claim.verdict == "inconclusive" and "3.0 times as many" in claim.note and "7.0 times" in claim.note
    assert set(pd.read_csv(tmp_path / "tables" / "by_domain.csv").images) == {10}
    assert report.tables["sim-hospitals-compute"].set_index("Method").loc["SwAV"].tolist() == ["560", "7.0"]
