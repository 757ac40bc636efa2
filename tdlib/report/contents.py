"""Which tables and figures a report shows of one dataset, in their order, with their captions."""

from collections.abc import Iterator

from tdlib.analyse.scores import Scores, Variant
from tdlib.folder import StudyFolder
from tdlib.methods import REFERENCE
from tdlib.record import Run
from tdlib.report import figures, tables
from tdlib.report.output import Photograph
from tdlib.report.paper_tables import paper_tables
from tdlib.report.section import Plot, Section
from tdlib.table import Table

BREAKDOWNS = ("domain", "class", "region")


def items(scores: Scores, section: Section | None, quoting: bool) -> Iterator[Table | Plot]:
    """The scores and gains, the extension's part, the checks, the papers' figures and tables, the details."""
    yield tables.score_table(scores)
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
    if section:
        yield from section.items
    yield from tables.check_tables(scores)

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
    if quoting:
        yield from paper_tables(scores)

    yield from (table for by in BREAKDOWNS if (table := tables.breakdown_table(scores, by)).cells)
    caption = f"What {scores.chosen.title} takes each class for on OOD test, over all seeds."
    yield Plot("confusion", caption, figures.confusion(scores, scores.chosen))


def photographs(scores: Scores, homes: dict[str, StudyFolder]) -> Iterator[Photograph]:
    """Those that a study may have saved. `homes` gives the study that holds each run."""
    run, step = scores.best_run(scores.chosen)
    caption = "After Figure 1 of Gao et al.: images from several domains."
    yield Photograph("gao-figure-1", caption, homes[run].picture_path(f"{scores.dataset}-domains"))
    first = scores.picks(scores.featured or scores.chosen).iloc[0]
    drawn = Variant(first.method, first.variant)
    caption = f"After Figure 2 of Gao et al.: training images, above two draws of {drawn.title}."
    yield Photograph("gao-figure-2", caption, homes[first.run].run(first.run).examples_path)
    caption = f"The most confident mistakes of {scores.chosen.title} on OOD test."
    yield Photograph("mistakes", caption, homes[run].picture_path(f"{run}-{step}-mistakes"))


def mistakes(scores: Scores, run: Run, step: int) -> Table:
    """The key to the photograph of them."""
    names = scores.classes
    cells = [
        [str(n), row.image, names[row.label], names[row.prediction], f"{row.confidence:.2f}"]
        for n, row in enumerate(run.mistakes(step).itertuples(), 1)
    ]
    header = ["", "Image", "Label", "Taken for", "Confidence"]
    return Table("mistakes", f"Made by {run.folder.name}.", header, cells)
