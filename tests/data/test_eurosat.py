import pandas as pd
import pytest
from PIL import Image

from tdlib.data import load_dataset
from tdlib.errors import InputError


def write(folder, images="2750"):
    """An image each from France, Belgium and the Netherlands, and one with no country."""
    (folder / "places").mkdir(parents=True)
    (folder / images / "Forest").mkdir(parents=True)
    for part, countries in {"train": [20, 16], "val": [8], "test": [1]}.items():
        names = [f"Forest_{country}.jpg" for country in countries]
        for country, name in zip(countries, names, strict=True):
            Image.new("RGB", (64, 64), (0, 9 * country, 0)).save(folder / images / "Forest" / name)
        paths = [f"EuroSAT_MS/Forest/{name}" for name in names]
        table = pd.DataFrame({"image_path": paths, "label": "Forest", "country_id": countries})
        table.assign(latitude=48.25, longitude=2.25).to_csv(folder / "places" / f"{part}_index.csv")
    return folder


def test_the_country_decides_the_split_wherever_the_images_lie(tmp_path):
    one, other = (
        load_dataset("eurosat", write(tmp_path / name / "eurosat", images))
        for name, images in {"one": "2750", "other": "dataset_rgb/train"}.items()
    )
    assert dict(zip(one.table.domain, one.table.split, strict=True)) == {
        "France": "train",
        "Belgium": "val",
        "Netherlands": "test",
    }
    assert one.fingerprint == other.fingerprint


def test_a_missing_image_is_named(tmp_path):
    (write(tmp_path / "eurosat") / "2750" / "Forest" / "Forest_8.jpg").unlink()
    with pytest.raises(InputError, match=r"lacks 1 images: Forest_8\.jpg"):
        load_dataset("eurosat", tmp_path)


@pytest.mark.slow
def test_the_real_split_has_its_sizes_and_no_cell_in_two_parts(samples):
    table = load_dataset("eurosat", samples).table
    sizes = table.split.value_counts()
    assert (sizes.train + sizes.id_val, sizes.val, sizes.test) == (15_267, 3_710, 7_546)
    assert 0.07 < sizes.id_val / 15_267 < 0.13 and set(table.groupby("group").split.nunique()) == {1}
    assert set(table.groupby("split").region.nunique()) == {4} and table.domain.nunique() == 31
