"""The one check for splits that would flatter a model."""

from dataclasses import replace
from itertools import combinations

import pandas as pd
import pytest
from small_runs import small

from tdlib.data.leaks import leaks
from tdlib.errors import InputError

SPLITS = ["train", "background", "id_val", "id_test", "val", "test"]
REFUSED = {
    *((trained, scored) for trained in ("train", "background") for scored in ("val", "test")),
    ("id_val", "test"),
    ("val", "test"),
}


@pytest.mark.parametrize("column", ["domain", "group", "image", "picture"])
def test_nothing_that_trains_or_chooses_a_model_is_shared_with_what_scores_it(column):
    apart = pd.DataFrame(dict.fromkeys(["split", "domain", "group", "image", "picture"], SPLITS))
    assert not leaks(apart) and not leaks(apart.assign(group=None))
    found = {
        pair
        for pair in combinations(SPLITS, 2)
        if leaks(apart.assign(**{column: apart[column].replace(*pair)}))
    }
    assert found == REFUSED


def test_a_dataset_whose_validation_hospital_is_its_test_hospital_is_refused_by_name():
    table = small("sim-hospitals").table
    with pytest.raises(InputError, match="domain both is in both a validation split and test"):
        replace(
            small("sim-hospitals"),
            table=table.assign(domain=table.domain.where(table.split == "train", "both")),
        )
