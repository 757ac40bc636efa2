"""The benchmarks still run. Nothing here looks at a time."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def pipeline(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    import input_pipeline

    whole = input_pipeline.WORKLOADS[0]
    return input_pipeline, whole._replace(files=12, training=whole.training | {"batch_size": 4})


def test_the_input_pipeline_races_its_baseline(pipeline, tmp_path):
    benchmark, workload = pipeline
    (row,) = benchmark.measure(workload, tmp_path, ["stain_jitter"], 1)
    assert (row["method"], row["size"]) == ("stain_jitter", 96) and row["ratio"] > 0


def test_each_augmentation_races_a_peer(pipeline):
    pytest.importorskip("kornia", reason="the extra `peers` is not installed")
    benchmark, workload = pipeline
    rows = list(benchmark.against_peers(workload, ["stain_jitter", "randaugment", "cutout", "flip"], 1))
    assert len(rows) == 4 and all(f"{row['peer']} (ms)" in row and row["peer"] != "tdlib" for row in rows)
