"""The probe, on a small backbone with random weights."""

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from small_runs import EACH_ONCE, run, small, trainer_for

from tdlib.methods import METHODS
from tdlib.own.predict import predict_files
from tdlib.train.models import Backbone


@pytest.fixture
def embedded(monkeypatch):
    """How many images have gone through a backbone."""
    counts, features = [], Backbone.features
    monkeypatch.setattr(Backbone, "features", lambda self, x: counts.append(len(x)) or features(self, x))
    return counts


@pytest.mark.parametrize(("method", "name"), EACH_ONCE)
def test_every_method_trains_a_head_alone(method, name, tmp_path):
    weights = load_file(run(tmp_path, method, name, probe=True, evaluations=1).weights_path(10))
    layers = {key.partition(".")[0] for key in weights} - {"centre", "spread"}
    assert layers == ({"head", "featurizer"} if METHODS[method].adapter else {"head"})


def test_the_same_pixels_are_embedded_once_whatever_the_method_or_seed(embedded, tmp_path):
    def more(method, **changes):
        embedded.clear()
        run(tmp_path, method, probe=True, evaluations=1, **changes)
        return sum(embedded)

    assert more("erm") == len(small("sim-cameras").table)
    assert more("erm", seed=1) == more("cdan") == 0
    one = more("randaugment", views=1)
    assert 30 < one <= 36 and 30 < more("randaugment", views=2) <= 36
    assert more("randaugment", views=2, seed=1, p=0.5) == 0
    cut = max(tmp_path.glob("store/features-*/*.npy"), key=lambda path: path.stat().st_size)
    cut.write_bytes(cut.read_bytes()[:500])
    assert 0 < more("randaugment", views=2, seed=2) <= 32


def test_a_step_shows_the_features_of_the_image_or_with_chance_p_of_a_copy():
    batches = trainer_for("cutout", probe=True, p=0.25, views=3).batches
    rows = batches.dataset.rows("train")
    plain = batches.cache.backbone.features(batches.plain(rows)).numpy()
    shown = np.stack([batches.inputs(rows, step)[0] for step in range(60)])
    assert np.isclose(shown, plain, atol=1e-7).all(axis=2).mean() == pytest.approx(0.75, abs=0.05)
    assert max(len(np.unique(shown[:, row], axis=0)) for row in range(len(rows))) == 4


def test_the_head_is_a_logistic_regression():
    count = len(small("sim-hospitals").rows("train"))
    trainer = trainer_for(
        "erm", "sim-hospitals", probe=True, steps=400, lr=0.02, weight_decay=0.1, batch_size=count
    )
    for step, batch in enumerate(trainer.batches_for(range(1, 401)), 1):
        trainer.step(batch, step)
    model = trainer.objective.model
    # The bias is decayed too, so it is one more feature. Two logits share the weight of scikit-learn's one.
    inputs = torch.nn.functional.pad(model.features(batch.images), (0, 1), value=1).double()
    oracle = LogisticRegression(C=2 / (0.1 * count), fit_intercept=False, tol=1e-8).fit(
        inputs, batch.targets[:, 1]
    )
    assert model(batch.images).softmax(1).detach().numpy() == pytest.approx(
        oracle.predict_proba(inputs), abs=0.01
    )


@pytest.mark.parametrize("method", ["erm", "dann"])
def test_predict_gives_the_runs_own_predictions(method, tmp_path):
    trained, tissue = run(tmp_path, method, "sim-hospitals", probe=True), small("sim-hospitals")
    recorded = trained.predictions(trained.selected_steps[trained.rule()]).head(8)
    (tmp_path / "new").mkdir()
    for number, name in enumerate(recorded.image):
        tissue.read_image(name).save(tmp_path / "new" / f"{number}.png")
    predict_files(trained.folder, tmp_path / "new", tmp_path / "labels.csv")
    found = pd.read_csv(tmp_path / "labels.csv").confidence
    assert found.tolist() == pytest.approx(recorded.confidence.tolist(), abs=2e-3)
