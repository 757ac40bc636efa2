"""Figures quoted from the papers, in percent, as "mean (spread)". Nothing here was run by this package."""
# ruff: noqa: E501

BENCHMARKS = {"cameras": "iWildCam", "pathology": "Camelyon17"}
"""The dataset of each kind that Gao et al. use."""

GAO_TABLE_1 = {
    # OOD and ID test macro-F1 on iWildCam, with standard errors.
    "copy_paste_same_y": ("36.5 (0.4)", "50.2 (0.7)"),
    "copy_paste_all": ("34.7 (0.4)", "47.1 (1.1)"),
    "foreground_only": ("32.9 (0.5)", "42.5 (0.7)"),
}

GAO_OOD = {
    # The OOD test scores that the text gives beside Figure 3. The rivals' are from the WILDS leaderboard.
    "cameras": ("macro-F1", {"copy_paste_same_y": 36.5, "randaugment": 33.3, "noisy_student": 32.1}),
    "pathology": ("accuracy", {"stain_jitter": 92.1, "swav": 91.4, "randaugment": 77.7}),
}

_RATE = {"lr": "10^U(−5, −2)"}
_RATE_AND_P = _RATE | {"p": "U(0.5, 0.9)"}
_TABLE_2 = {
    "erm": _RATE,
    "copy_paste_same_y": _RATE_AND_P,
    "lisa": _RATE_AND_P | {"mix": "mixup, cutmix"},
    "mixup": _RATE_AND_P | {"alpha": "0.2, 0.4"},
    "cutmix": _RATE_AND_P | {"alpha": "0.5, 1"},
    "randaugment": _RATE_AND_P | {"k": "1, 2"},
    "cutout": _RATE_AND_P | {"box_aware": "False, True"},
    "cdan": {"lr": "10^U(−5.5, −4) / 10", "discriminator_lr": "10^U(−5.5, −4)", "penalty": "10^U(−0.3, 1)"},
}
_TABLE_3 = {
    "stain_jitter": {"sigma": "0.05, 0.1"},
    "lisa": {"alpha": "2", "mix": "cutmix"},
    "mixup": {"alpha": "0.2"},
    "cutmix": {"alpha": "0.5"},
    "randaugment": {"k": "2"},
    "dann": {"discriminator_lr": "10^U(−4, −2)", "penalty": "10^U(−1, 0)"},
}
GAO_SEARCHES = {"cameras": (2, _TABLE_2), "pathology": (3, _TABLE_3)}
"""Each table's number and its search spaces, under our names for the settings."""

IRIE_FIGURE_1 = {5: 50, 10: 75, 24: 100}
"""From a count of labels to the percentage of iWildCam's cameras that the text reads off at it."""

# A row of Irie et al. has its name, its selection metric, and then accuracy and the main metric, each on
# id_val, val, id_test and test, with standard deviations over three seeds.
IRIE_TABLE_1 = """
Koh et al.  |          | 82.5 (0.8) | 62.7 (2.4) | 75.7 (0.3) | 71.6 (2.5) | 48.8 (2.5) | 37.4 (1.7) | 47.0 (1.4) | 31.0 (1.3)
each epoch  | macro-F1 | 82.7 (1.1) | 61.7 (0.4) | 74.9 (0.2) | 69.9 (0.1) | 47.9 (0.6) | 36.2 (0.4) | 45.3 (0.4) | 30.2 (1.2)
each epoch  | accuracy | 82.7 (0.1) | 64.7 (0.4) | 75.6 (0.3) | 71.9 (1.8) | 45.0 (4.2) | 33.6 (3.3) | 41.1 (5.3) | 27.2 (3.4)
frequent    | macro-F1 | 82.5 (0.8) | 64.1 (1.7) | 76.2 (0.1) | 69.0 (0.3) | 46.7 (1.0) | 38.3 (0.9) | 47.9 (2.1) | 32.1 (1.2)
frequent    | accuracy | 82.6 (0.7) | 66.6 (0.4) | 75.8 (0.4) | 68.6 (0.3) | 46.2 (0.9) | 36.6 (2.1) | 44.9 (0.4) | 28.7 (2.0)
"""
IRIE_TABLE_2 = """
Koh et al.  |              | 61.2 (0.5) | 59.5 (0.4) | 59.7 (0.7) | 53.0 (0.6) | 59.2 (0.7) | 48.9 (0.6) | 58.3 (0.9) | 32.3 (1.3)
batch 64    | accuracy     | 60.8 (0.2) | 59.3 (0.3) | 59.7 (0.1) | 52.6 (0.4) | 58.7 (0.3) | 47.6 (1.9) | 58.2 (0.3) | 30.9 (2.6)
batch 64    | worst region | 59.8 (0.8) | 57.9 (0.5) | 58.7 (0.5) | 51.9 (0.4) | 57.8 (1.0) | 50.2 (1.2) | 57.0 (0.5) | 31.4 (0.9)
batch 32    | accuracy     | 61.2 (0.1) | 59.8 (0.1) | 60.1 (0.1) | 53.3 (0.2) | 59.2 (0.3) | 48.1 (1.1) | 58.5 (0.5) | 33.4 (0.1)
batch 32    | worst region | 60.4 (0.9) | 58.8 (0.6) | 59.3 (0.6) | 52.5 (0.5) | 58.3 (0.9) | 51.0 (0.9) | 57.7 (0.5) | 33.6 (1.6)
batch 20    | accuracy     | 62.1 (0.1) | 60.3 (0.2) | 60.7 (0.1) | 53.8 (0.3) | 60.4 (0.2) | 49.6 (0.1) | 59.0 (0.1) | 33.8 (0.5)
batch 20    | worst region | 61.3 (0.3) | 58.9 (0.6) | 59.9 (0.4) | 52.5 (0.2) | 59.0 (0.3) | 52.4 (0.8) | 58.5 (0.5) | 34.4 (0.3)
+ higher lr | accuracy     | 64.0 (0.1) | 62.1 (0.0) | 62.3 (0.4) | 55.6 (0.2) | 62.3 (0.4) | 51.4 (1.3) | 61.1 (0.6) | 34.2 (1.2)
+ higher lr | worst region | 63.9 (0.2) | 62.1 (0.0) | 62.3 (0.2) | 55.6 (0.2) | 62.2 (0.5) | 52.5 (1.0) | 60.9 (0.6) | 34.8 (1.5)
Fish        |              |            | 57.8 (0.2) |            | 51.8 (0.3) |            | 49.5 (2.3) |            | 34.6 (0.2)
"""
