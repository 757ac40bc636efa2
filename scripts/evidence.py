"""Rewrite what the README, the evidence page and the index of the papers take from the published studies.

Each block stands between `<!-- its name -->` and `<!-- end -->`. Their two figures are drawn too.
"""

import re
from pathlib import Path

import box_source
import lengths
import papers
from studies import EVIDENCE, ROOT, Result, markdown, results, title

from tdlib.analyse.claims import CLAIMS
from tdlib.course.evidence import PUBLISHED
from tdlib.folder import StudyFolder
from tdlib.kinds import KINDS
from tdlib.methods import METHODS, REFERENCE
from tdlib.report import records, style

PAGES = [ROOT / "README.md", ROOT / "docs" / "evidence.md", ROOT / "docs" / "papers.md"]
QUESTIONS = {
    "pathology": "Does varying the dyes in tissue images (stain jitter) help at a new hospital?",
    "cameras": "Does pasting animals onto other backgrounds (Copy-Paste) help at a new camera?",
    "satellite": "Does the same idea carry over to satellite images, by varying their haze?",
}
_WORDS = {"supported": "ahead", "contradicted": "behind", "inconclusive": "cannot tell"}
_WHEN = {
    "from scratch": "When a network is trained from scratch",
    "fine-tuned": "When a pretrained network is trained further",
    "frozen": "When only a network's last layer is trained",
}


def main_claim(result: Result) -> str | None:
    """That its targeted augmentation beats every baseline, if the study could judge it."""
    judged = result.claims.query("verdict != 'not run'").index
    return next((name for name in judged if CLAIMS[name].headline), None)


def headline_results() -> list[Result]:
    found = [each for each in results() if each.evidence != "simulated" and main_claim(each)]
    return sorted(found, key=lambda each: list(QUESTIONS).index(each.kind))


def _finding(result: Result) -> str:
    """What one study says of its targeted augmentation."""
    method, gain, control = result.method, result.gain(result.method), result.control(result.method)
    said = {
        "supported": "yes, it beats plain training.",
        "contradicted": "no, it does worse than plain training.",
        "inconclusive": "we cannot tell: its difference from plain training may be chance.",
    }[gain.verdict()]
    if gain.estimate > 0 and "; −" in result.gains.beside[method, REFERENCE]:
        said += f" Its gain rests on one of the {KINDS[result.kind].domain_noun} that were tested."
    if result.gain(method, control).verdict() == "supported":
        said += f" It beats its control, {title(control).lower()}."
    elif gain.estimate > 0:
        said += f" It is not shown to beat its control, {title(control).lower()}."
    if gain.verdict() == "supported" and result.claims.verdict[main_claim(result)] != "supported":
        said += " It is not shown to beat every established method."
    return said


def answer(found: list[Result]) -> str:
    """What the studies of one targeted augmentation say: each by itself, unless they say the same."""
    method, first, findings = found[0].method, found[0], list(map(_finding, found))
    if len(set(findings)) == 1:
        said = findings[0][0].upper() + findings[0][1:]
    else:
        said = " ".join(
            f"{_WHEN[each.training]}, {words}" for each, words in zip(found, findings, strict=True)
        )
    for other in (other for other in METHODS if all(other in each.others for each in found)):
        link = f"[{title(other)}](ROOT/notebooks/{METHODS[other].notebook}.ipynb)"
        gains = [(each.gain(other), each.gain(method)) for each in found]
        if all(theirs.low > ours.high for theirs, ours in gains):
            said += f" The method {link} gains clearly more{' in each case' * (len(found) > 1)}."
        elif all(theirs.estimate > ours.estimate and theirs.low > 0 for theirs, ours in gains):
            said += f" The method {link} scores higher, and does beat plain training."
    return said + _elsewhere(first.kind)


def _elsewhere(kind: str) -> str:
    """The real studies that lack a baseline. They test too few places to speak of new ones."""
    real = [each for each in _comparing() if each.kind == kind and each.evidence != "simulated"]
    found = [each for each in real if not main_claim(each) and not each.about["methods"]]
    gains = [each.link(each.gain(each.method).text(), each.method, "runs", "ROOT/") for each in found]
    places = " or ".join(dict.fromkeys(each.places for each in found))
    name = title(KINDS[kind].targeted).lower()
    said = f" In smaller studies, each tested at {places}, {name} gains {' and '.join(gains)} points."
    return f"{said} Those say nothing of other {KINDS[kind].domain_noun}." * bool(found)


def answers() -> str:
    by_kind = {kind: [each for each in headline_results() if each.kind == kind] for kind in QUESTIONS}
    asked = [f"**{QUESTIONS[kind]}** {answer(found)}" for kind, found in by_kind.items() if found]
    return "\n".join(f"{number}. {text}" for number, text in enumerate(asked, 1))


def _label(result: Result) -> str:
    return f"{title(result.method).partition(' (')[0]}, {result.places}, {result.training}"


def headline() -> str:
    rows = []
    for each in headline_results():
        best = each.claims.loc[main_claim(each)]
        figures = [
            each.gain(each.method).text(),
            each.gain(each.method, each.control(each.method)).text(),
            best.ours,
        ]
        links = [each.link(figure, each.method, "runs", "ROOT/") for figure in figures]
        rows.append(
            [
                f"{each.link(_label(each), '', start='ROOT/')} ({each.measure})",
                *links,
                f"**{best.verdict}**, for {best.scope}",
            ]
        )
    return markdown(
        [
            "Real sample",
            "Minus ERM",
            "Minus its control",
            "Least lead over a baseline",
            "Beats every baseline?",
        ],
        rows,
    )


def _study(result: Result) -> str:
    """Its method beside ERM and its control, and which of the others differ from ERM."""
    method, rows = result.method, []
    for against in result.gains.loc[method].index:
        gain, name = result.gain(method, against), title(against) + ", its control" * (against != REFERENCE)
        scope, beside = result.gains.loc[(method, against), ["scope", "beside"]]
        verdict = f"**{_WORDS[gain.verdict()]}**, for {scope}"
        rows.append([name, result.link(gain.text(), method, "runs"), verdict, *filter(None, [beside])])
    header = [f"{title(method)} minus", "Points on OOD test", "Verdict", "Place by place"][: len(rows[0])]
    others = [each for each in result.others if each != method]
    said = []
    for verdict, words in {"supported": "Ahead of ERM", "contradicted": "Behind ERM"}.items():
        decided = [each for each in others if result.gain(each).verdict() == verdict]
        if links := [result.link(title(each), each, "runs") for each in decided]:
            said.append(f"{words}: {'; '.join(links)}.")
    opening = f"The report on {result.link(result.dataset, '')} tests at {result.places} ({result.measure})."
    closing = " ".join(said) or f"None of the {len(others)} other methods can be told from ERM."
    return "\n\n".join([opening, markdown(header, rows), closing])


def _comparing() -> list[Result]:
    found = [each for each in results() if (each.method, REFERENCE) in each.gains.index]
    return sorted(found, key=lambda each: list(QUESTIONS).index(each.kind))


def real_studies() -> str:
    blocks = []
    for each in (each for each in _comparing() if each.evidence != "simulated"):
        if f"### {each.about['title']}" not in blocks:
            blocks += [f"### {each.about['title']}", each.about["about"]]
        blocks.append(_study(each))
        if (each.path / box_source.COUNTS).exists():
            blocks.append(box_source.table(StudyFolder(each.path)))
    return "\n\n".join(blocks)


def simulators() -> str:
    return "\n\n".join(_study(each) for each in _comparing() if each.evidence == "simulated")


def studies() -> str:
    rows = []
    for path in sorted(PUBLISHED.glob("*/study.json")):
        folder, name = StudyFolder(path.parent), path.parent.name
        runs = folder.read_record("runs")
        evidence = {EVIDENCE[facts["evidence"]] for facts in folder.about["datasets"].values()}
        steps = " to ".join(f"{count:,.0f}" for count in sorted({runs.steps.min(), runs.steps.max()}))
        link = f"[`{name}`](../{path.parent.relative_to(ROOT).as_posix()}/report.html)"
        counts = [str(len(runs)), str(len(folder.trials)), steps]
        rows.append([link, ", ".join(sorted(evidence)), *counts, ", ".join(sorted(set(runs.device)))])
    return markdown(["Study", "Evidence", "Runs", "Trials", "Steps", "Device"], rows)


def error_rates() -> str:
    return (ROOT / "benchmarks" / "results" / "null_studies.txt").read_text(encoding="utf-8").strip()


BLOCKS = {
    block.__name__: block
    for block in (
        answers,
        headline,
        real_studies,
        simulators,
        studies,
        error_rates,
        lengths.lengths,
        lengths.pretraining,
        papers.overview,
        papers.details,
    )
}


def rewritten(page: Path) -> str:
    """A block that stands on several pages starts its links with `ROOT/`."""
    start = "../" * len(page.parent.relative_to(ROOT).parts)

    def fill(found: re.Match[str]) -> str:
        return f"{found[1]}\n{BLOCKS[found[2]]().replace('](ROOT/', f']({start}')}\n\n{found[3]}"

    return re.sub(r"(?s)(<!-- (\w+) -->\n).*?(<!-- end -->)", fill, page.read_text(encoding="utf-8"))


def draw(path: Path) -> None:
    """The methods that each report shows first."""
    shown = {}
    for result in headline_results():
        scores = next(each for each in records.load(StudyFolder(result.path)) if each.name == result.dataset)
        shown[result] = [
            each for each in dict.fromkeys(each.method for each in scores.leading) if each != REFERENCE
        ]
    heights = [len(methods) for methods in shown.values()]
    plot = style.figure(5.6, 0.4 + 0.6 * len(shown) + 0.22 * sum(heights))
    panels = plot.subplots(len(shown), height_ratios=heights, sharex=True, squeeze=False)[:, 0]
    for axes, (result, methods) in zip(panels, shown.items(), strict=True):
        for place, method in enumerate(methods):
            gain, (colour, marker) = result.gain(method), style.look(method)
            axes.plot([100 * gain.low, 100 * gain.high], [place, place], color=colour)
            axes.plot(100 * gain.estimate, place, marker, color=colour, ms=11 if marker == "*" else 7)
        axes.axvline(0, color="black", linewidth=0.8)
        names = [
            title(each).partition(" (")[0] + " (control)" * (each == result.control(result.method))
            for each in methods
        ]
        axes.set_yticks(range(len(methods)), names)
        axes.set_ylim(len(methods) - 0.5, -0.5)
        axes.set_title(_label(result).partition(", ")[2], loc="left", size=10, weight="bold")
    plot.supxlabel("Points over plain training, with 95% intervals (real samples)", size=10)
    plot.savefig(path, dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    for each in PAGES:
        each.write_text(rewritten(each), encoding="utf-8")
    draw(ROOT / "docs" / "headline.png")
    lengths.draw(ROOT / "docs" / "lengths.png")
