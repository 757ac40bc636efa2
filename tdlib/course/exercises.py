"""Worked cases for each exercise: the arguments, the right result, and a hint for a wrong one.

A list among the arguments is passed as a NumPy array.
"""

from typing import Any

CASES: dict[str, list[tuple[tuple, Any, str]]] = {
    "shortcut_accuracy": [
        (
            ([0.2, 0.3, 0.7, 0.8], [1, 1, 0, 0], 0.5),
            1.0,
            "Dark images get label 1. Return the share that is right, from 0 to 1.",
        ),
        (
            ([0.2, 0.3, 0.7, 0.8], [0, 1, 1, 1], 0.5),
            0.25,
            "Where the shortcut is reversed, the rule does worse than a coin.",
        ),
    ],
    "macro_f1": [
        (
            ([0, 0, 0, 1], [0, 0, 0, 0]),
            0.429,
            "Class 0 has an F1 of 6/7 and class 1 has 0. Both count equally.",
        ),
        (
            ([0, 0, 1, 1], [0, 2, 1, 1]),
            0.833,
            "Class 2 is guessed but never true, so it is left out of the mean.",
        ),
    ],
    "mirror_box": [
        (((0.1, 0.2, 0.3, 0.4),), [0.6, 0.2, 0.3, 0.4], "The box's right edge becomes its left one."),
    ],
    "same_y_cameras": [
        (
            ("fox", ["fox", "deer", "fox", "fox"], ["A", "B", "C", "A"]),
            ["A", "C"],
            "Keep the cameras of the images with that label, each camera once.",
        ),
        (("deer", ["fox", "deer"], ["A", "B"]), ["B"], "Use the species that is passed in."),
    ],
    "own_background": [
        ((0.5, 0.0), 0.5, "An image that is not pasted keeps its background."),
        ((0.6, 0.25), 0.55, "A pasted image can also draw a frame from its own camera."),
    ],
    "box_mask": [
        (
            ((1, 0, 2, 1), 3),
            [[0, 1, 1], [0, 0, 0], [0, 0, 0]],
            "An array's first index is the row, which is y.",
        ),
    ],
    "chosen_score": [
        (
            ([0.5, 0.7, 0.6], [0.4, 0.5, 0.9]),
            0.5,
            "The best test score is not yours to pick: choose by `val`, and report `test`.",
        ),
    ],
    "scale_one_dye": [
        (([1.0, 2.0, 3.0], 1, 0.5), [1.0, 1.0, 3.0], "Only the entry at `dye` changes."),
        (
            ([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], 0, 2.0),
            [[2.0, 2.0, 3.0], [8.0, 5.0, 6.0]],
            "An image has many pixels. The dyes are the last axis, and not the first.",
        ),
    ],
    "normalise": [
        (
            ([10.0, 30.0], 100.0, 5.0),
            [95.0, 105.0],
            "Subtract the image's own mean, and divide by its own deviation, first.",
        ),
    ],
    "hospital_gap": [
        (
            ([0.2, 0.4, 0.9, 0.5], ["A", "A", "B", "C"]),
            0.6,
            "Take each hospital's mean first: here 0.3, 0.9 and 0.5.",
        ),
    ],
    "solarize": [
        (([10, 200], 128), [10, 55], "Only the bright values are inverted."),
        (([127, 128], 128), [127, 127], "A value that equals the threshold is inverted too."),
    ],
    "hidden_share": [
        (
            ([0, 0, 4, 4], [3, 3, 2, 2]),
            0.25,
            "Divide the overlap by the box's area, and not the other way round.",
        ),
        (
            ([0, 0, 2, 2], [5, 5, 2, 2]),
            0.0,
            "Boxes that do not touch have no overlap, though two negative sides multiply to a positive area.",
        ),
    ],
    "mix_labels": [
        ((0, 2, 0.7, 3), [0.7, 0.0, 0.3], "The first image's class gets `lam`."),
        ((1, 1, 0.7, 3), [0.0, 1.0, 0.0], "If both have one class, their shares add up."),
    ],
    "pasted_share": [
        ((5, 5, 4, 10), 0.16, "Divide by the image's area."),
        ((0, 9, 4, 10), 0.06, "The part beyond the image's edge is not pasted."),
    ],
    "same_domain_partners": [
        (
            (0, [0, 1, 0, 1, 2], ["A", "A", "B", "B", "A"]),
            [1, 4],
            "Both conditions must hold. Return positions, as `np.flatnonzero` does.",
        ),
    ],
    "domain_accuracy": [
        (
            ([0.0, 1.0, 5.0, 6.0], [0, 0, 1, 1]),
            1.0,
            "The means are 0.5 and 5.5, and each image is nearer to its own.",
        ),
        (
            ([6.0, 1.0, 8.0, 0.0], [0, 0, 0, 1]),
            0.75,
            "Either domain may have the higher mean, so compare distances.",
        ),
    ],
    "beyond_the_label": [
        (
            ([1.0, 3.0, 10.0, 14.0], [0, 0, 1, 1]),
            [-1.0, 1.0, -2.0, 2.0],
            "Each label has its own mean: here 2 and 12.",
        ),
    ],
    "moment_gap": [
        (([0.0, 2.0], [3.0, 5.0]), 9.0, "The variances are equal, so only the means count."),
        (([0.0, 2.0], [1.0, 1.0]), 4.0, "The first variance is 2: NumPy needs `ddof=1`."),
    ],
    "slope": [
        ((2.0, 1), -0.238, "A right answer gains from being surer, so the slope is negative."),
        ((2.0, -1), 1.762, "A wrong answer loses from being surer. Vary w, and not the logit."),
    ],
    "weights_after": [
        (
            ([[1.0, 2.0]], 1.0),
            [0.269, 0.731],
            "The higher loss gets the higher weight, and the weights add up to 1.",
        ),
        (
            ([[1.0, 2.0], [3.0, 0.0]], 0.5),
            [0.731, 0.269],
            "Each step multiplies the weights that the last one left.",
        ),
    ],
    "agreement": [
        (([[1.0, 1.0], [1.0, -1.0]],), 0.0, "Leave out each row's product with itself."),
        (([[1.0, 0.0], [2.0, 0.0], [0.0, 1.0]],), 0.667, "Three domains make three pairs. Take their mean."),
    ],
    "balanced_chances": [
        (
            (["A", "A", "A", "B"],),
            [0.167, 0.167, 0.167, 0.5],
            "Weight each image by one over its domain's size, and make the chances add up to 1.",
        ),
    ],
    "sure_guesses": [
        (([[0.9, 0.1], [0.45, 0.55], [0.2, 0.8]], 0.7), [0, -1, 1], "Work along each row: `axis=1`."),
    ],
    "prototypes_in_use": [
        (([[1.0, 0.0, 0.0], [1.0, 0.0, 0.0]],), 1.0, "Every image is in one cluster, so the answer is 1."),
        (
            ([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]],),
            2.0,
            "Average over the images first, with `axis=0`, and square afterwards.",
        ),
    ],
    "optimism": [
        (
            ([0.5, 0.6, 0.4], [0.55, 0.5, 0.45]),
            0.1,
            "Both scores come from the one step that is best on `val`.",
        ),
    ],
    "pick_every": [
        (([0.1, 0.9, 0.3, 0.2], [0.5, 0.6, 0.7, 0.8], 1), 0.6, "With every step looked at, the second wins."),
        (
            ([0.9, 0.1, 0.3, 0.2], [0.5, 0.6, 0.7, 0.8], 2),
            0.8,
            "Only the steps 2 and 4 count, which are the positions 1 and 3.",
        ),
    ],
    "correlation_of_changes": [
        (
            ([1.0, 3.0, 4.0, 6.0, 7.0], [1.0, 2.0, 4.0, 5.0, 7.0]),
            -1.0,
            "Both rise, but one jumps whenever the other pauses. `np.diff` gives the changes.",
        ),
    ],
    "equal_steps": [
        ((1280, 4, 20, 64), 12.8, "The small batch takes 64 steps a pass, and the large one 20."),
        ((100, 3, 20, 64), 7.5, "Round each pass's steps up: 100 images are two batches of 64."),
    ],
    "never_trained_on": [
        (([0, 1, 1], [1, 2, 2, 2]), 0.75, "Count images, and not distinct labels."),
    ],
    "verdict": [
        ((1.0, 4.0), "supported", "The whole interval is above 0."),
        ((-1.0, 9.0), "inconclusive", "The middle is above 0, but a loss is still possible."),
        ((-5.0, -0.5), "contradicted", "The whole interval is below 0."),
    ],
    "entropy_in_bits": [
        (([0, 1, 2, 3],), 2.0, "Four equally likely labels take two bits: use `np.log2`."),
        (([0, 0, 0, 5],), 0.811, "Only labels that occur count, each by its share."),
    ],
    "widen": [
        (([0.4, 0.4, 0.2, 0.1], 2.0), [0.3, 0.35, 0.4, 0.2], "The centre stays, so the corner moves."),
        (
            ([0.0, 0.8, 0.2, 0.2], 2.0),
            [0.0, 0.7, 0.3, 0.3],
            "Clip both corners to the range from 0 to 1, and then take the width and height.",
        ),
    ],
    "combine": [
        (
            ([[1.0, 0.0], [1.0, 0.0]], [[0.6, 0.4], [0.2, 0.8]], [True, False]),
            [[0.8, 0.2], [0.2, 0.8]],
            "`has_box` has one entry for each row, so give it a second axis: `has_box[:, None]`.",
        ),
    ],
    "subtract_dark": [
        (
            ([[[10, 30]], [[20, 25]], [[60, 40]]],),
            [[[0, 20]], [[0, 5]], [[20, 0]]],
            "Each channel has its own least value, since the air adds more blue than red.",
        ),
    ],
    "posterise": [
        (([0, 100, 200, 255], 1), [0, 0, 128, 128], "One bit leaves two levels, 0 and 128."),
        (([37, 255], 3), [32, 224], "Round down to a multiple of 2 to the power of 8 − bits."),
    ],
    "threshold": [
        (([0.9, 0.8, 0.7, 0.6], [1, 1, 0, 0], 0.9), 0.8, "From 0.8 up, every label is right."),
        (
            ([0.9, 0.8, 0.7, 0.6, 0.5], [1, 0, 1, 1, 0], 0.75),
            0.6,
            "The accuracy can dip and recover, so try every threshold.",
        ),
    ],
}
