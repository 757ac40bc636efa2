"""What a report puts first, and what it says of searches, from made-up records."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from made_up import records, steady

from tdlib.methods import METHODS, PowerOfTen, Uniform
from tdlib.report import figures, quoted, style, tables
from tdlib.report.answer import headline, scope
from tdlib.report.paper_tables import gao_tables

OTHERS = ("cutout", "mixup", "cutmix", "coral", "irm")


@pytest.fixture(scope="module")
def scores():
    """LISA is the best baseline on validation and RandAugment on test. Camera 99 alone gains much."""
    flat, gains = np.full(100, 0.5), np.linspace(0, 0.01, 100) + 0.4 * (np.arange(100) == 99)
    methods = {name: steady(flat) for name in ("erm", *OTHERS, "flip")}
    methods |= {"lisa": steady(flat, val=0.6), "randaugment": steady(flat + 0.2)}
    return records(methods | {"copy_paste_same_y": steady(flat + gains, val=0.7, wobble=2)})


def test_the_method_its_control_and_validations_baseline_come_first(scores):
    first, rest = (table := tables.score_table(scores)).folded()
    assert [table.cells[n][0] for n in first] == ["Copy-Paste (Same Y)", "Flip", "ERM", "LISA"]
    assert sorted(first + rest) == list(range(10))
    assert [each.method for each in scores.rivals(scores.featured)] == ["erm", "flip", "randaugment"]


def test_a_method_keeps_its_colour_and_the_rest_are_grey(scores):
    for figure in (figures.gains(scores), figures.id_against_ood(scores)):
        marks = [line for line in figure.axes[0].lines if line.get_zorder() > 2.5]
        assert (marks[0].get_color(), marks[1].get_color()) == (style.RED, style.SKY)
        assert sum(mark.get_color() == style.FAINT for mark in marks) == len(OTHERS) + 1


def test_of_a_hundred_cameras_those_that_matter_are_named_and_none_is_left_out(scores):
    axes = figures.gains_by_domain(scores, scores.featured, scores.reference).axes[0]
    assert "d99 (1,000)" in [label.get_text() for label in axes.get_yticklabels()]
    assert (len(axes.patches), len(axes.lines[0].get_xdata())) == (15, 85)


def test_a_users_word_for_a_domain_is_used():
    few = records({"erm": steady(np.full(3, 0.5)), "flip": steady(np.full(3, 0.6), wobble=2)})
    few = replace(few, nouns=["batch", "batches"])
    assert headline(few, few.featured) == "Flip beats ERM at the 3 batches held out."
    assert "3,000 test images from 3 batches" in scope(few, papers=False)
    assert tables.breakdown_table(few, "domain").header[0] == "Batch"


def test_the_table_of_searches_has_each_folds_winner_and_what_was_never_searched():
    both = {"test": [[0.5, 0.5]], "val": [[0.5, 0.5]]}
    found = records({"stain_jitter": both, "mixup": both}, "pathology", folds=2)
    trials = pd.DataFrame(
        {"fold": [0, 0, 1, 1], "winner": [True, False, False, True], "sigma": [0.05, 0.2] * 2}
    )
    runs = found.runs.assign(settings=json.dumps({"alpha": 0.3}))
    (table,) = gao_tables(
        replace(found, runs=runs, trials=trials.assign(method="stain_jitter", variant="default"))
    )
    assert table.name == "gao-table-3" and table.cells == [
        ["Stain jitter", "sigma", "0.05, 0.1", "0.05, 0.2", "0.05 / 0.2"],
        ["MixUp", "alpha", "0.2", "no search", "0.3"],
    ]


def space(text):
    if not (bounds := re.search(r"U\((.*), (.*)\)", text.replace("−", "-"))):
        return text.split(", ")
    kind, tenth = PowerOfTen if text.startswith("10^") else Uniform, text.endswith("/ 10")
    return kind, float(bounds[1]) - tenth, float(bounds[2]) - tenth


@pytest.mark.parametrize("kind", quoted.GAO_SEARCHES)
def test_the_package_searches_what_the_paper_does(kind):
    for name, published in quoted.GAO_SEARCHES[kind][1].items():
        fixed = {setting: [value] for setting, value in METHODS[name].defaults(kind).items()}
        ours = fixed | dict(METHODS[name].search.get(kind, {}))
        for setting, text in published.items():
            each = ours[setting]
            assert space(text) == (
                list(map(tables.as_written, each)) if type(each) is list else (type(each), *each)
            )
