"""TRANSITIONAL."""

from tdlib.run import _check_needs as check_needs  # noqa: F401
from tdlib.run import _data_fold as data_fold  # noqa: F401
from tdlib.run import count_folds, lacks, prepare  # noqa: F401

NAMES = {}


def seen_by(settings, dataset):
    prepared = prepare(settings, dataset, fetch=False)
    NAMES[repr(settings), prepared.dataset.fingerprint] = prepared.name
    return prepared.dataset
