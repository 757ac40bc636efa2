"""What the papers' four studies would train, beside what the papers and their authors' code state."""

import pytest

from tdlib.data.wilds import camelyon17, fmow, iwildcam
from tdlib.study.params import read_study
from tdlib.train.schedule import Schedule

IMAGES = {"iwildcam": 129_809, "camelyon17": 302_436, "fmow": 76_863}
RESNET = {"model": "resnet50.tv_in1k", "pretrained": True, "optimizer": "adam", "weight_decay": 0}
DENSENET = RESNET | {"model": "densenet121.tv_in1k"}
GAO_IWILDCAM = RESNET | {"batch_size": 24, "epochs": 15, "each_epoch": True, "seeds": 5, "tune": False}
GAO_CAMELYON17 = {"model": "densenet121", "pretrained": False, "optimizer": "sgd", "momentum": 0.9}
GAO_CAMELYON17 |= {"weight_decay": 0.01, "batch_size": 168, "epochs": 10, "lr": 0.0030693212138627936}
GAO_CAMELYON17 |= {"each_epoch": True, "seeds": 10, "tune": False}
IRIE = {"validate_every": 1000, "seeds": 3, "tune": False}
COPY_PASTE, TUNED = {"lr": 3.4904552e-5, "p": 0.5682688}, {"tune": True}

# For each study: what its runs share, and then each variant's own values.
# `decays` is how often the rate has been multiplied by 0.96 before the last step.
STATED = {
    "paper-iwildcam": (
        GAO_IWILDCAM,
        {
            "erm": {"lr": 1.2352813e-5},
            "copy_paste_same_y": COPY_PASTE,
            "copy_paste_all": COPY_PASTE,
            **dict.fromkeys(["foreground_only", "randaugment", "cutout", "mixup", "cutmix", "lisa"], TUNED),
            "cdan": {"lr": 3.2740836e-5 / 10, "discriminator_lr": 9.3644808e-5, "penalty": 0.5454949}
            | {"domains_per_batch": 2},
        },
    ),
    "paper-camelyon17": (
        GAO_CAMELYON17,
        {
            "erm": {"seeds": 50},
            "stain_jitter": {"p": 1, "sigma": 0.1},
            "randaugment": {"p": 1, "k": 2},
            "cutout": {"p": 1},
            "mixup": {"p": 1, "alpha": 0.2},
            "cutmix": {"p": 1, "alpha": 0.5},
            "lisa": {"p": 1, "alpha": 2, "mix": "cutmix"},
            "dann": {"discriminator_lr": 0.0019750, "penalty": 0.0126675, "domains_per_batch": 2},
        },
    ),
    "baselines-iwildcam": (
        RESNET | IRIE | {"batch_size": 16, "epochs": 12, "lr": 3e-5},
        {
            "erm": {},
            "coral": {"penalty": 10, "domains_per_batch": 2},
            "irm": {"penalty": 1, "warmup_steps": 500, "domains_per_batch": 2},
            "group_dro": {"group_lr": 0.01, "domains_per_batch": None},
            "fish": {"lr": 1e-4, "optimizer": "amsgrad", "epochs": None, "steps": 24_000 + 18 * 8_114}
            | {"inner_steps": 10, "meta_lr": 0.01, "warmup_steps": 24_000},
        },
    ),
    "baselines-fmow": (
        DENSENET | IRIE | {"batch_size": 64, "epochs": 50, "lr": 1e-4, "decays": 49},
        {
            # Irie et al.'s code decays at each validation: those within an epoch, and that at its end.
            "erm, batch 64": {"decays": 50 * (1_201 // 1000 + 1) - 1},
            "erm, batch 32": {"batch_size": 32, "decays": 50 * (2_402 // 1000 + 1) - 1},
            "erm, batch 20": {"batch_size": 20, "decays": 50 * (3_844 // 1000 + 1) - 1},
            "erm, + higher lr": {"batch_size": 20, "lr": 3e-4, "validate_every": 200}
            | {"decays": 50 * (3_844 // 200 + 1) - 1},
            "coral": {"penalty": 0.1, "domains_per_batch": 8},
            "irm": {"penalty": 1, "warmup_steps": 500, "domains_per_batch": 8},
            "group_dro": {"group_lr": 0.01, "domains_per_batch": None},
            "fish": {"inner_steps": 5, "meta_lr": 0.01, "warmup_steps": 24_000, "decays": 0},
        },
    ),
}


@pytest.mark.parametrize("name", STATED)
def test_a_papers_study_has_its_settings_and_its_last_rate(name):
    (shared, variants), study = STATED[name], read_study(name)
    configs = {", ".join(each.key[1:]).removesuffix(", default"): each for each in study.configs}
    assert list(configs) == list(variants) and study.trials == 10
    for title, config in configs.items():
        settings, stated = config.settings(), shared | variants[title]
        schedule = Schedule(settings, IMAGES[config.dataset])
        assert schedule.rate(schedule.steps) == pytest.approx(
            0.96 ** stated.pop("decays", 0), rel=1e-9, abs=0
        ), title
        found = settings.model_dump() | {"seeds": config.seeds, "tune": config.tune}
        near = {key: pytest.approx(x, rel=1e-9) if isinstance(x, float) else x for key, x in stated.items()}
        assert {key: found[key] for key in stated} == near, title
        assert (settings.size, settings.probe, settings.frozen) == (None, False, 0)


def test_the_training_sets_have_the_sizes_that_the_table_counts_on():
    assert {
        each.RELEASE.name: each.RELEASE.counts["train"] for each in (iwildcam, camelyon17, fmow)
    } == IMAGES
