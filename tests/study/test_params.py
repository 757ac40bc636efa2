import json
from collections import Counter

import pytest

from tdlib.errors import InputError
from tdlib.methods import METHODS
from tdlib.study.dry_run import dry_run
from tdlib.study.params import packaged, read_study
from tdlib.study.plan import Plan

CLEAN = "datasets: [sim-hospitals]\nmethods: [erm, stain_jitter]\nlr: 0.00001\npretrained: false\nseeds: 2\n"


def study_of(tmp_path, text, **options):
    (tmp_path / "study.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_study(str(tmp_path / "study.yaml"), **options)


def described(study):
    return [(each.settings(), each.variant, each.seeds) for each in study.configs]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("0.00001", "1e-5"),
        CLEAN.replace("false", "No"),
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.upper(),
        CLEAN.replace("[erm, stain_jitter]", "ERM, stain jitter"),
        CLEAN.replace("[erm, stain_jitter]", "\n  - erm\n  - stain-jitter: {sigma: 0.1}"),
        CLEAN.replace("[erm, stain_jitter]", "\n  erm:\n  stain_jitter: null"),
    ],
)
def test_a_file_as_people_type_it_is_the_same_study(tmp_path, text):
    clean = described(study_of(tmp_path, CLEAN))
    assert clean[0][0].lr == 1e-5
    assert described(study_of(tmp_path, text)) == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "sigmma: 0.1", "Did you mean 'sigma'"),
        (CLEAN + "lr: 0.1", "'lr' is given again on line 6"),
        (CLEAN + "LR: 0.1", "'lr' is given twice"),
        (CLEAN + "steps: many", "Bad value 'many' for steps"),
        (CLEAN + "steps: [1, 2]", "for steps"),
        (CLEAN + "weight_decay: 0,1", "Bad value '0,1'"),
        (CLEAN + "sigma: nan", "for sigma"),
        (CLEAN + "optimizer: adamm", "Did you mean 'adam"),
        (CLEAN + "k: 3", "No method of the study study has the setting 'k'"),
        (CLEAN + "seed: 3", "--seeds"),
        (CLEAN + "select: test:accuracy", "Unknown select"),
        (CLEAN + "slurm: {partiton: a}", "Did you mean 'partition'"),
        (CLEAN + "line: {slope: 1}", "intercept"),
        (CLEAN.replace("seeds: 2", "seeds: 0"), "for seeds"),
        (CLEAN.replace("erm,", "erm: {sigma: 0.1},"), "erm has no setting 'sigma'"),
        (CLEAN.replace("erm,", "crop,"), "suits crop"),
        (CLEAN.replace("erm,", "erm, ERM,"), "given twice"),
        (CLEAN.replace("sim-hospitals", "sim-hospital"), "Did you mean 'sim-hospitals'"),
        (CLEAN + "slurm: {options: {job-name: x}}", "cannot follow jobs"),
        (CLEAN + "titel: x", "Did you mean 'title'"),
        (CLEAN + "refit: perhaps", "Bad value 'perhaps' for refit"),
        (CLEAN.replace("erm,", "erm: {variant: {a: {}}},"), "Did you mean 'variants'"),
        (CLEAN.replace("erm,", "erm: {variants: [a]},"), "for variants"),
        (CLEAN.replace("erm,", "erm: {control: flip},"), "`control` goes with"),
        (CLEAN.replace("erm,", "erm: {search: {lr: 0.1}},"), "list of choices"),
        (CLEAN.replace("erm,", "erm: {search: {lrr: [1]}},"), "Did you mean 'lr'"),
        ("methods: [erm", "as YAML"),
        ("- erm", "key: value"),
        ("", "needs `datasets` and `methods`"),
    ],
)
def test_bad_params_are_refused_by_name(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        study_of(tmp_path, text)


def test_the_most_particular_setting_wins(tmp_path):
    text = """
    lr: 1
    epochs: 3
    datasets: {sim-land: {lr: 2, batch_size: 16}, sim-hospitals: {}}
    methods:
      flip:
      erm: {lr: 3, seeds: 7, variants: {"007": {}, b: {lr: 4, steps: 9}}}
    """
    configs = {(each.dataset[4:], *each.key[1:]): each for each in study_of(tmp_path, text).configs}
    assert {key: config.settings().lr for key, config in configs.items() if key[0] == "land"} == {
        ("land", "flip", "default"): 2,
        ("land", "erm", "007"): 3,
        ("land", "erm", "b"): 4,
    }
    assert configs["hospitals", "flip", "default"].settings().lr == 1
    assert (configs["land", "erm", "b"].settings().epochs, configs["land", "erm", "b"].seeds) == (None, 7)
    forced = study_of(tmp_path, text, seeds=2, overrides=["lr=5", "steps=2"]).configs
    assert {
        (config.settings().lr, config.settings().steps, config.settings().epochs, config.seeds)
        for config in forced
    } == {(5, 2, None, 2)}


def planned(name, tmp_path, tuning=False):
    return dry_run(Plan(read_study(name), tmp_path / "out", fetch=False), tuning).as_json()


@pytest.mark.parametrize("name", [path.stem for path in packaged("params").glob("*.yaml")])
def test_every_study_lists_its_runs_without_data_and_writes_nothing(name, tmp_path, slices):
    assert json.loads(json.dumps(planned(name, tmp_path)))[0]["seed"] == 0
    assert not list(tmp_path.iterdir())


def test_the_studies_have_the_papers_seeds_and_methods(tmp_path, slices):
    seeds = Counter(run["method"] for run in planned("paper-camelyon17", tmp_path))
    assert seeds.pop("erm") == 50 and set(seeds.values()) == {10} and "dann" in seeds
    runs = planned("paper-iwildcam", tmp_path)
    assert set(Counter(run["method"] for run in runs).values()) == {5}
    untuned = {run["method"] for run in runs if run["status"] == "untuned"}
    assert untuned == {"foreground_only", "randaugment", "cutout", "mixup", "cutmix", "lisa"}
    assert set(Counter(run["method"] for run in planned("paper-iwildcam", tmp_path, True)).values()) == {10}
    papers = {name for name, method in METHODS.items() if method.family != "beyond"}
    simulated = {run["method"] for run in planned("simulated", tmp_path)}
    assert simulated == papers | {"stain_norm", "haze"} and len(papers) == 23
    assert len(planned("quick", tmp_path)) == 27


@pytest.mark.parametrize(
    ("overrides", "probe"), [([], True), (["probe=false"], False), (["pretrained=no"], False)]
)
def test_with_probe_applies_while_the_probe_is_on(overrides, probe, tmp_path):
    text = (
        "{datasets: [sim-land], methods: [erm], model: resnet18, pretrained: true, probe: true, epochs: 3, "
        "with_probe: {steps: 7, search: {lr: [1, 2]}}}"
    )
    (config,) = study_of(tmp_path, text, overrides=overrides).configs
    settings = config.settings()
    assert (settings.probe, config.tune, settings.steps == 7, settings.epochs is None) == (probe,) * 4
