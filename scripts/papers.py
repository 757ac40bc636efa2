"""The index of the papers, for docs/papers.md: each table, figure and algorithm, with ours beside it."""

from collections import Counter
from typing import NamedTuple

import pandas as pd
from studies import EVIDENCE, ROOT, Result, markdown, results, title

from tdlib.analyse.claims import CLAIMS
from tdlib.kinds import KINDS

_CAMERAS, _PATHOLOGY, _LAND = ("cameras",), ("pathology",), ("land", "satellite")
_GAO_STUDIES = "paper-iwildcam", "paper-camelyon17"


class Item(NamedTuple):
    shows: str
    """What the paper shows. Its figures are quoted."""
    kinds: tuple[str, ...]
    notebooks: tuple[str, ...]
    on_wilds: tuple[str, ...]
    """The studies that would make it on the paper's own data."""
    claims: tuple[str, ...] = ()
    """Those that it makes. Their verdicts are its verdict."""
    note: str = ""


ITEMS = {
    "Gao Figure 1": Item(
        "Images from several cameras and hospitals, which differ in background and in stain.",
        _CAMERAS + _PATHOLOGY,
        ("01_data",),
        _GAO_STUDIES,
        note="Each row is one domain. We distribute no real images, so these are simulated. A report that "
        "you make shows the images of its own study.",
    ),
    "Gao Figure 2": Item(
        "Copy-Paste changes an animal's background, and stain jitter the colour of tissue.",
        _CAMERAS + _PATHOLOGY,
        ("20_copy_paste_same_y", "30_stain_jitter"),
        _GAO_STUDIES,
        note="Simulated training images stand above two draws of their augmentation. Copy-Paste leaves some "
        "as they are, since it is applied with a probability.",
    ),
    "Gao Figure 3": Item(
        "ID against OOD scores. The targeted augmentations lead the best baseline by 3.2 points on "
        "iWildCam, and by 14.4 on Camelyon17.",
        _CAMERAS + _PATHOLOGY,
        ("70_figures",),
        _GAO_STUDIES,
        (
            *("copy-paste-best", "stain-jitter-best", "copy-paste-id"),
            *("effective-robustness", "invariance-costs", "beats-unlabelled"),
        ),
        "The paper gives most baselines only as points, so we quote just the scores in its text. Its "
        "line is from other work, whose coefficients we lack, so ours is [fitted to our "
        "runs](evidence.md#the-idood-line). The study of two hospitals lacks baselines that these claims "
        "need; [its gains over ERM](evidence.md#stain-jitter-between-two-real-hospitals) are with the "
        f"evidence. {CLAIMS['beats-unlabelled'].proviso}",
    ),
    "Gao Figure 4": Item(
        "Each class's colours at each hospital. The class that is darker in training is paler at the "
        "test hospital.",
        _PATHOLOGY,
        ("01_data",),
        ("paper-camelyon17",),
        ("colour-flips",),
        "Ours are histograms of each image's mean brightness. A number has no interval where the test "
        "hospital has too few slides to resample.",
    ),
    "Gao Table 1": Item(
        "Backgrounds from cameras that saw the species (Same Y) beat any background, and that beats "
        "none: 36.5, 34.7 and 32.9 OOD macro-F1.",
        _CAMERAS,
        ("23_foreground_ablation",),
        ("paper-iwildcam",),
        ("same-y-beats-all", "background-helps"),
        "Test macro-F1 in percent, with its standard error over seeds. Our real cameras have boxes in "
        "place of masks. Foreground Only is also given those boxes at test time, and people drew over half "
        "of them, which flatters it.",
    ),
    "Gao Table 2": Item(
        "The settings that are searched on iWildCam, in ten trials a method.",
        _CAMERAS,
        ("20_copy_paste_same_y",),
        ("paper-iwildcam",),
        note="These are the rows of the targeted augmentation, and each report has every method's. U is a "
        "uniform draw, and slashes part the folds. The paper does not say which values won; those that "
        "its authors' code gives are in [the params file](../params/paper-iwildcam.yaml).",
    ),
    "Gao Table 3": Item(
        "The settings that are searched or fixed on Camelyon17.",
        _PATHOLOGY,
        ("30_stain_jitter",),
        ("paper-camelyon17",),
        note="These are the rows of the targeted augmentation, and each report has every method's. Slashes "
        "part the folds. [The params file](../params/paper-camelyon17.yaml) runs the authors' own "
        "values.",
    ),
    "Gao Algorithm 1": Item(
        "Copy-Paste: cut the animal out by its mask, and paste it on an empty frame.",
        _CAMERAS,
        ("20_copy_paste_same_y", "21_copy_paste_all"),
        ("paper-iwildcam",),
        note="It is [`copy_paste.py`](../tdlib/augment/copy_paste.py), with [its "
        "tests](../tests/augment/test_copy_paste.py). As in the authors' code, a random flip follows, "
        "and a box stands in where there is no mask.",
    ),
    "Gao Algorithm 2": Item(
        "Stain jitter: split the colours into stains, and scale and shift each at random.",
        _PATHOLOGY,
        ("30_stain_jitter",),
        ("paper-camelyon17",),
        note="It is [`stain_jitter.py`](../tdlib/augment/stain_jitter.py), with [its "
        "tests](../tests/augment/test_stain_jitter.py). As in the authors' code, the logarithm is of "
        "values from 0 to 255.",
    ),
    "Irie Table 1": Item(
        "On iWildCam it matters which metric picks the checkpoint, and how often it is validated. "
        "Validation tracks test only weakly.",
        _CAMERAS,
        ("60_select_per_metric", "61_validate_often", "62_weak_correlation"),
        ("baselines-iwildcam",),
        ("select-per-metric", "validate-often", "weak-val-test"),
        "These are two of the eight columns, in percent, with the standard deviation over seeds. The "
        'paper calls the rows "each epoch" "Our run", and the rows "frequent" "+ freq ckpt".',
    ),
    "Irie Table 2": Item(
        "On FMoW a batch of 20 with a higher rate lifts worst-region accuracy from 31.4 to 34.8, as "
        "high as Fish's 34.6.",
        _LAND,
        ("63_small_batch",),
        ("baselines-fmow",),
        ("small-batch", "select-per-metric"),
        "These are two of the eight columns, in the rows that worst-region accuracy selects, in "
        "percent, with the standard deviation over seeds. These rows choose among all checkpoints. The claim "
        "about batches chooses among those that end an epoch, so its difference is not the table's.",
    ),
    "Irie Figure 1": Item(
        "Half of iWildCam's 323 cameras see under 5 of its 182 labels.",
        _CAMERAS,
        ("64_few_labels",),
        ("baselines-iwildcam",),
        ("few-labels",),
    ),
}


def _slug(name: str) -> str:
    return name.lower().replace(" ", "-")


def _having(name: str) -> list[Result]:
    """The results whose reports have it. Those that judge its claims come first within their evidence."""
    found = [each for each in _about(name) if any(each.path.glob(f"*/{each.dataset}-{_slug(name)}.*"))]
    judging = [result for claim in ITEMS[name].claims for result in _judging(name, claim)]
    return sorted(found, key=lambda each: (list(EVIDENCE).index(each.evidence), each not in judging))


def _about(name: str) -> list[Result]:
    """A study of a method of its own only repeats another study's runs of the papers' methods."""
    return [each for each in results() if each.kind in ITEMS[name].kinds and not each.about["methods"]]


def _judging(name: str, claim: str) -> list[Result]:
    return [each for each in _about(name) if each.claims.verdict.get(claim, "not run") != "not run"]


def agreement(verdicts: list[str]) -> str:
    """The verdicts on real images, in a few words."""
    found = set(verdicts)
    if {"supported", "contradicted"} <= found:
        return "Mixed"
    if not (decided := found - {"inconclusive"}):
        return "Cannot tell" if found else "Not judged on real images"
    return ("We agree" if "supported" in decided else "We disagree") + " in part" * (found != decided)


def verdict(name: str) -> str:
    if "Algorithm" in name:
        return "**The same procedure.** The notebook writes it out, and checks the library against that."
    if not ITEMS[name].claims and "Figure" in name:
        return "**Nothing to judge:** it is a picture. Ours is of simulated images."
    if not ITEMS[name].claims:
        sizes = [
            each.trials.groupby(["method", "variant", "fold"]).size()
            for each in _about(name)
            if len(each.trials)
        ]
        ours = f"had at most {max(map(max, sizes))} trials a method" if sizes else "were not tuned"
        return f"**Nothing to judge:** `tdlib tune` searches these spaces. Our published studies {ours}."
    judged = [
        (each, each.claims.verdict[claim]) for claim in ITEMS[name].claims for each in _judging(name, claim)
    ]
    said = [f"**{agreement([verdict for each, verdict in judged if each.evidence != 'simulated'])}.**"]
    for evidence, words in {
        "wilds": "WILDS",
        "real-sample": "real samples",
        "simulated": "simulators",
    }.items():
        if counts := Counter(verdict for each, verdict in judged if each.evidence == evidence):
            said.append(
                f"On {words}: {', '.join(f'{n} {verdict}' for verdict, n in sorted(counts.items()))}."
            )
    return " ".join(said)


def _ours(name: str) -> list[str]:
    if "Algorithm" in name:
        return [f"[The code](#{_slug(name)})"]
    lines = []
    for evidence, words in EVIDENCE.items():
        if links := [
            each.link(each.name, _slug(name)) for each in _having(name) if each.evidence == evidence
        ]:
            lines.append(f"{words[0].upper()}{words[1:]}: {', '.join(links)}")
    return lines or ["None, since no published study has the runs for it."]


def _notebooks(name: str) -> str:
    return ", ".join(f"[{each[:2]}](../notebooks/{each}.ipynb)" for each in ITEMS[name].notebooks)


def _command(name: str) -> str:
    """Of the study whose figure or table stands first."""
    commands = (each.about["published"].rpartition(" && ")[2] for each in _having(name) or _about(name))
    return next(commands, f"tdlib replicate {ITEMS[name].on_wilds[0]} --data DIR")


def overview() -> str:
    rows = [
        [
            f"[**{name}**](#{_slug(name)}). {item.shows}",
            verdict(name),
            "<br>".join([*_ours(name), f"Notebook {_notebooks(name)}", f"`{_command(name)}`"]),
        ]
        for name, item in ITEMS.items()
    ]
    return markdown(["The paper (its figures are quoted)", "Do we agree?", "Ours, and what makes it"], rows)


def _claim(name: str, claim: str) -> str:
    lines = [f"- {CLAIMS[claim].statement} Quoted: *{CLAIMS[claim].published}*."]
    for each in (judging := _judging(name, claim)):
        row = each.claims.loc[claim]
        scope = f" for {row.scope}" * (row.verdict != "by construction")
        ours = f"{each.link(row.ours, claim)}, **{row.verdict}**{scope}"
        lines.append(f"  - {each.name} ({EVIDENCE[each.evidence]}): {ours}")
    if all(each.evidence == "simulated" for each in judging):
        real = [each for each in _about(name) if each.evidence != "simulated" and claim in each.claims.index]
        reasons = dict.fromkeys(each.claims.note[claim].partition(" Against ")[0] for each in real)
        why = " ".join(reasons) or "No published study has such images."
        lines.append(f"  - Not run on real images. {why}")
    return "\n".join(lines)


def _source(name: str, result: Result) -> str:
    return f"{result.link(result.name, _slug(name))} ({EVIDENCE[result.evidence]})"


def _table(name: str) -> str:
    """The reports' tables as one, with each quoted row once."""
    parts = []
    for each in _having(name):
        saved = (each.path / "tables" / f"{each.dataset}-{_slug(name)}.md").read_text(encoding="utf-8")
        header, _, *rows = (
            [cell.strip() for cell in line[1:-1].split("|")] for line in saved.split("\n\n")[0].splitlines()
        )
        part, link = pd.DataFrame(rows, columns=header), _source(name, each)
        if "Setting" in part:
            part = part[part.Method == title(KINDS[each.kind].targeted)].drop(columns="Method")
            part.insert(1, "Evidence", link)
        parts.append(part.replace({"Evidence": {each.evidence: link}}))
    if not parts:
        return ""
    table = pd.concat(parts, ignore_index=True).drop_duplicates(keep="last").fillna("")
    keys = list(table.loc[:, :"Evidence"])[:-1]
    if name.startswith("Irie"):
        table = table[[*keys, "Evidence", table.columns[-3], table.columns[-1]]]
        table = table[table["Selected by"] != "accuracy"] if ITEMS[name].kinds == _LAND else table
    theirs = table.Evidence == "quoted"
    order = pd.concat([table[theirs], table]).groupby(keys, sort=False).ngroup()
    table = table.loc[order[~order.index.duplicated()].sort_index().sort_values(kind="stable").index]
    rows = [
        [f"*{cell}*" if cell and "quoted" in row else cell for cell in row] for row in table.values.tolist()
    ]
    return markdown(list(table), rows)


def _figures(name: str) -> str:
    """For each kind of dataset, the one with the strongest evidence."""
    firsts = (next((each for each in _having(name) if each.kind == kind), None) for kind in ITEMS[name].kinds)
    pictures = {}
    for each in filter(None, firsts):
        path = each.path.relative_to(ROOT) / "figures" / f"{each.dataset}-{_slug(name)}.png"
        pictures[_source(name, each)] = (
            f"![After {name}, on {each.dataset} ({EVIDENCE[each.evidence]})](../{path.as_posix()})"
        )
    return markdown(list(pictures), [list(pictures.values())]) if pictures else ""


def details() -> str:
    blocks = []
    for name, item in ITEMS.items():
        notebooks = ", ".join(f"[`{each}`](../notebooks/{each}.ipynb)" for each in item.notebooks)
        wilds = " and ".join(f"`{each}`" for each in item.on_wilds)
        blocks += [
            f"## {name}",
            verdict(name),
            _table(name) if "Table" in name else _figures(name),
            item.note,
            "\n".join(_claim(name, claim) for claim in item.claims),
            f"The course has it in {notebooks}. On the paper's own data, run {wilds}.",
        ]
    return "\n\n".join(filter(None, blocks))
