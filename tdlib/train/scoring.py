"""Running a model over whole splits."""

import warnings
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from tdlib.data.dataset import Rows
from tdlib.devices import autocast
from tdlib.train.batches import Batches
from tdlib.train.models import Model


@torch.inference_mode()
def outputs(model: Callable[[Tensor], Tensor], batches: Iterable[Tensor], precision: str) -> Tensor:
    results = []
    for images in batches:
        with autocast(images.device, precision):
            results.append(model(images).float())
    return torch.cat(results).cpu()


def predict(model: Model, batches: Batches, rows: Rows, precision: str) -> tuple[pd.DataFrame, NDArray]:
    """A table of predictions, and every class's logit."""
    logits = outputs(model.eval(), batches.for_scoring(rows), precision)
    confidence, prediction = logits.softmax(1).max(1)
    columns = ["image", "split", "domain", "region", "label", "prediction", "confidence", "group"]
    known = batches.dataset.table.loc[rows].reindex(columns=columns)
    table = known.assign(
        **{name: known[name].astype(object).fillna("") for name in ("region", "group")},
        prediction=prediction.numpy(),
        confidence=confidence.double().numpy().round(4),
    )
    return table, logits.numpy()


def domain_classifier(model: Model, batches: Batches, precision: str, most: int = 4000) -> float:
    """How well a linear model tells the training domains apart from the features: its balanced accuracy.

    It is fitted on half of a sample of `id_val`, or without that split of `train`, and scored on the rest.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    dataset = batches.dataset
    rows = dataset.rows("id_val")
    if len(set(dataset.training_domains[rows])) < 2 or len(rows) < 20:
        rows = dataset.rows("train")
    rows = np.random.default_rng(0).permutation(rows)[:most]
    rows = rows[np.argsort(dataset.training_domains[rows], kind="stable")]
    features = outputs(model.eval().features, batches.for_scoring(rows), precision).numpy()
    domains = dataset.training_domains[rows]
    if len(set(domains[0::2])) < 2:
        return 1.0
    linear = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", max_iter=1000))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # Many cameras have few frames.
        right = linear.fit(features[0::2], domains[0::2]).predict(features[1::2]) == domains[1::2]
    return float(pd.Series(right).groupby(domains[1::2]).mean().mean())
