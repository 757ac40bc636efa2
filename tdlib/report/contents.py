"""Which tables and figures a report shows of one dataset, in their order, with their captions."""

from collections.abc import Iterator

from tdlib.analyse.scores import Scores
from tdlib.folder import StudyFolder
from tdlib.methods import REFERENCE
from tdlib.record import Run
from tdlib.report import figures, tables
from tdlib.report.output import Photograph
from tdlib.report.section import Plot
from tdlib.table import Table

BREAKDOWNS = ("domain", "class", "region")


def gains(scores: Scores) -> Iterator[Plot]:
    if sum(len(scores.by_seed(variant)) for variant in scores.variants) > 1:
        caption = "Each method on OOD test. Colours mark families of methods."
        yield Plot("gains", caption, figures.gains(scores))
    domains = len(scores.domains("test").sizes)
    if (pair := scores.featured_pair) and domains > 1:
        caption = (
            f"{pair[0].title} minus {pair[1].title} at each of the test {scores.traits.domain_noun}, "
            f"as the mean over seeds: {scores.difference(*pair).beside()}. A score on few images is noisy."
        )
        if domains > figures.MOST_DOMAINS:
            caption += f" The largest {figures.MOST_DOMAINS} are shown."
        yield Plot("gains-by-domain", caption, figures.gains_by_domain(scores, *pair))


def details(scores: Scores) -> Iterator[Table | Plot]:
    yield from (table for by in BREAKDOWNS if (table := tables.breakdown_table(scores, by)).cells)
    caption = f"What {scores.chosen.title} takes each class for on OOD test, over all seeds."
    yield Plot("confusion", caption, figures.confusion(scores, scores.chosen))


def paper_figures(scores: Scores) -> Iterator[Plot]:
    if scores.id_split and len(scores.variants) > 1:
        caption = (
            "After Figure 3 of Gao et al.: ID against OOD scores, with standard errors over seeds. "
            "A method above the dashed line does better on OOD test than its ID score predicts."
        )
        yield Plot("gao-figure-3", caption, figures.id_against_ood(scores))
    if len(scores.colours):
        caption = "After Figure 4 of Gao et al.: each class's brightness in each hospital."
        yield Plot("gao-figure-4", caption, figures.brightness(scores.colours, scores.classes))
    if "irie-figure-1" in scores.traits.figures and len(scores.labels_seen):
        caption = "After Figure 1 of Irie et al.: how many labels a camera sees."
        yield Plot("irie-figure-1", caption, figures.labels_per_camera(scores.labels_seen))
    if (erm := scores.main(REFERENCE)) and scores.log(erm).step.nunique() > 1:
        yield Plot("curves", "ERM along training.", figures.validation_against_test(scores, erm))


def photographs(scores: Scores, homes: dict[str, StudyFolder]) -> list[Photograph]:
    """Those that a study may have saved. `homes` gives the study that holds each run."""
    run, step = scores.best_run(scores.chosen)
    drawn = scores.featured or scores.chosen
    drawn = drawn.by_fold[0][1] if drawn.by_fold else drawn
    first = scores.picks(drawn).run.iloc[0]
    return [
        Photograph(
            "gao-figure-1",
            "After Figure 1 of Gao et al.: images from several domains.",
            homes[run].picture_path(f"{scores.dataset}-domains"),
        ),
        Photograph(
            "gao-figure-2",
            f"After Figure 2 of Gao et al.: training images, above two draws of {drawn.title}.",
            homes[first].run(first).examples_path,
        ),
        Photograph(
            "mistakes",
            f"The most confident mistakes of {scores.chosen.title} on OOD test.",
            homes[run].picture_path(f"{run}-{step}-mistakes"),
        ),
    ]


def mistakes(scores: Scores, run: Run, step: int) -> Table:
    """The key to the photograph of them."""
    wrong = run.mistakes(step)
    cells = [
        [
            str(n),
            row.image,
            scores.classes[row.label],
            scores.classes[row.prediction],
            f"{row.confidence:.2f}",
        ]
        for n, row in enumerate(wrong.itertuples(), 1)
    ]
    header = ["", "Image", "Label", "Taken for", "Confidence"]
    return Table("mistakes", f"Made by {run.folder.name}.", header, cells)
