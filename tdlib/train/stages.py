"""TRANSITIONAL."""

from tdlib.run import prepare


def all_stages(settings, dataset):
    return [(each.settings, each.dataset) for each in prepare(settings, dataset, fetch=False).stages]
