"""Reports of loose runs and of several studies, and their tables in LaTeX."""

import shutil
import subprocess

import pandas as pd
import pytest
from small_runs import run, settings_for, small

from tdlib.errors import InputError
from tdlib.report import write_report
from tdlib.table import Table
from tdlib.train import train

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("loose")
    for seed in range(3):
        run(root / "baselines", "erm", "sim-hospitals", seed=seed)
        run(root / "baselines", "flip", "sim-hospitals", seed=seed)
        for sigma in (0.05, 0.2):
            run(root / "mine", "stain_jitter", "sim-hospitals", seed=seed, sigma=sigma)
    run(root / "longer", "erm", "sim-hospitals", steps=12)
    return root


@pytest.fixture(scope="module")
def combined(folders):
    return write_report(
        [folders / name for name in ("baselines", "mine", "longer")], out=folders / "all", reference="flip"
    )


def test_studies_share_a_table_unless_one_method_has_other_runs_in_each(combined):
    table = combined.tables["sim-hospitals.baselines-scores"].set_index("Method")
    assert sorted(table.index) == ["ERM", "Flip", "Stain jitter, sigma 0.05", "Stain jitter, sigma 0.2"]
    assert combined.tables["sim-hospitals.longer-scores"].Method.tolist() == ["ERM"]
    scores = combined.results.query(
        "primary and split == 'test' and metric == 'accuracy' and study == 'baselines'"
    )
    means = 100 * scores.groupby("method").value.mean()
    gap = float(table.loc["ERM", "OOD test minus Flip"].split()[0].replace("−", "-"))
    saved = pd.read_csv(combined.path.parent / "tables" / "differences.csv")
    saved = saved.query("method == 'erm' and against == 'flip' and split == 'test'")
    assert 100 * saved.estimate.item() == pytest.approx(means.erm - means.flip, abs=1e-3)
    assert gap == pytest.approx(means.erm - means.flip, abs=0.05)
    assert (
        (combined.path.parent / "figures" / "sim-hospitals.baselines-gains.pdf")
        .read_bytes()
        .startswith(b"%PDF")
    )


def darken(images):
    return images // 2


def test_loose_runs_are_named_by_what_sets_them_apart_and_compared_like_with_like(tmp_path):
    run(tmp_path, "erm", "sim-hospitals", steps=1)  # A smoke test, which nothing is to be compared with.
    run(tmp_path, "erm", "sim-hospitals", steps=2)
    train(
        settings_for("erm", "sim-hospitals", steps=2), small("sim-hospitals"), tmp_path, augmentation=darken
    )
    table = write_report(tmp_path).tables["sim-hospitals-scores"]
    assert table.Method.tolist() == ["darken, steps 2", "ERM, steps 2", "ERM, steps 1"]
    assert "OOD test minus ERM, steps 2" in table


def test_a_bad_reference_or_place_is_refused(folders, combined):
    with pytest.raises(InputError, match="Did you mean 'flip'"):
        write_report(folders / "baselines", reference="flipp")
    with pytest.raises(InputError, match="a study's own folder"):
        write_report([folders / "baselines", folders / "mine"], out=folders / "mine")
    with pytest.raises(InputError, match="no finished run"):
        write_report(folders / "nowhere")
    with pytest.raises(InputError, match=r"There are runs in .*baselines"):
        write_report(folders)


def test_the_latex_names_its_seeds_and_interval_and_compiles(combined, tmp_path):
    tables = [path.read_text() for path in sorted(combined.path.parent.glob("tables/*.tex"))]
    scores = (combined.path.parent / "tables" / "sim-hospitals.baselines-scores.tex").read_text()
    best = max(
        combined.tables["sim-hospitals.baselines-scores"]["OOD test"], key=lambda cell: float(cell.split()[0])
    )
    assert rf"\textbf{{{best}}}" in scores and "3 seeds" in scores and "Student's t" in scores
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    tables.append(Table("", "σ\n\n50%", ["a"], [["[狐]"], ["*é & ð $x_1$ ^ ~ \\"]]).latex())
    body = r"\clearpage".join(tables)
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"],
        cwd=tmp_path,
        capture_output=True,
        stdin=subprocess.DEVNULL,
    )
    assert done.returncode == 0, done.stdout[-2000:]
