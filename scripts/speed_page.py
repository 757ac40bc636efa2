"""Rewrite the tables of docs/cost.md from the benchmarks' output in benchmarks/results/.

Each stands between `<!-- its name -->` and `<!-- end -->`.
"""

import re
from pathlib import Path

import pandas as pd

from tdlib.methods import METHODS

ROOT = Path(__file__).parents[1]
PAGE, RESULTS = ROOT / "docs" / "cost.md", ROOT / "benchmarks" / "results"


def _read(name: str, skip: int = 0) -> pd.DataFrame:
    return pd.read_fwf(RESULTS / f"{name}.txt", skiprows=skip)


def _table(columns: dict[str, pd.Series], formats: tuple[str, ...]) -> str:
    return pd.DataFrame(columns).to_markdown(index=False, floatfmt=formats, intfmt=",")


def peers() -> str:
    rows = pd.read_json(RESULTS / "peers.json").sort_values("size", kind="stable")
    columns = {
        "Augmentation": rows.method.map(lambda name: METHODS[name].title),
        "Pixels a side": rows["size"],
    }
    return _table(
        columns | {"Fastest other library": rows.peer, "Times as fast": rows.ratio}, ("", "", "", ".1f")
    )


def input_pipeline() -> str:
    by_size = _read("input_pipeline", 2).groupby("size")
    spans = (
        by_size[["ratio", "streaming_ratio"]].agg(lambda x: f"{x.min():.1f} to {x.max():.1f}").reset_index()
    )
    columns = {"Times as fast, with a store": spans.ratio, "Streaming": spans.streaming_ratio}
    return _table({"Pixels a side": spans["size"]} | columns, ())


def training() -> str:
    devices = {"H100": "training_gpu", "One CPU core": "training"}
    rows = pd.concat(_read(name).assign(device=device) for device, name in devices.items())
    columns = {
        "Device": rows.device,
        "Model": rows.model,
        "Pixels a side": rows["size"],
        "Loop": rows.side,
        "Precision": rows.precision,
    }
    speeds = {"Images a second": rows.images_a_second, "Waiting for a batch": rows.waiting}
    return _table(columns | speeds, ("", "", "", "", "", "g", ".1%"))


def wilds_scale() -> str:
    rows = _read("wilds_scale").rename(columns=str.capitalize).rename(columns={"Peak_gb": "Peak GB"})
    return _table(dict(rows), ("", "", *[".1f"] * 6))


def rewritten() -> str:
    tables = {table.__name__: table for table in (peers, input_pipeline, training, wilds_scale)}
    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->",
        lambda block: f"<!-- {block[1]} -->\n\n{tables[block[1]]()}\n\n<!-- end -->",
        PAGE.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    PAGE.write_text(rewritten(), encoding="utf-8")
