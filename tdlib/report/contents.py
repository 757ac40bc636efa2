"""Which tables and figures a report shows of one dataset, in their order, with their captions."""

from collections.abc import Iterator

from tdlib.analyse.scores import Scores, Variant
from tdlib.methods import REFERENCE
from tdlib.record import Run
from tdlib.report import figures, tables
from tdlib.report.output import Photograph
from tdlib.report.paper_tables import gao_tables, irie_tables
from tdlib.report.records import Records
from tdlib.report.section import Plot, Section
from tdlib.table import Table

BREAKDOWNS = ("domain", "class", "region")
SCORES, DETAILS = "Scores", "Where it goes wrong"
Items = Iterator[Table | Plot | Photograph]


def groups(
    scores: Scores, section: Section | None, quoting: bool, homes: dict[str, Records]
) -> dict[str, Items]:
    """Under their headings. `homes` gives the study that holds each run, which may have saved photographs."""
    every = {
        SCORES: _scores(scores, section),
        "After Gao et al." if quoting else "The images and the methods": _gao(scores, quoting, homes),
        "After Irie et al." if quoting else "Labels and training": _irie(scores, quoting),
        "What the gains are owed to": tables.check_tables(scores),
        DETAILS: _details(scores, homes),
    }
    return {
        heading: (item for item in every[heading] if not isinstance(item, Table) or item.cells)
        for heading in every
    }


def _named(figure: str, scores: Scores, variant: Variant) -> str:
    """A figure that is drawn for each of the user's own methods too has their names in its own."""
    return f"{figure}-{variant.method}" if variant.method in scores.custom_methods else figure


def _scores(scores: Scores, section: Section | None) -> Items:
    yield tables.score_table(scores)
    if sum(len(scores.by_seed(variant)) for variant in scores.variants) > 1:
        caption = "The mean on OOD test, with its 95% interval if it has one. A tick is one seed."
        yield Plot("gains", caption, figures.gains(scores))
    domains, reference = len(scores.domains("test").sizes), scores.reference
    for ours in scores.subjects:
        if domains > 1 and reference and reference in scores.rivals(ours):
            caption = (
                f"{ours.title} minus {reference.title} at each test {scores.noun}, as the mean over seeds: "
                f"{scores.difference(ours, reference).beside()}. A score on few images is noisy."
            )
            caption += " The bars are those that move the whole most." * (domains > figures.MOST_DOMAINS)
            yield Plot(
                _named("gains-by-domain", scores, ours),
                caption,
                figures.gains_by_domain(scores, ours, reference),
            )
    yield from section.items if section else ()


def _gao(scores: Scores, quoting: bool, homes: dict[str, Records]) -> Items:
    home = homes[scores.best_run(scores.chosen)[0]].folder
    caption = f"After Figure 1 of Gao et al.: images from several {scores.traits.domain_noun}."
    yield Photograph("gao-figure-1", caption, home.picture_path(f"{scores.dataset}-domains"))
    for ours in scores.subjects or [scores.chosen]:
        first = scores.picks(ours).iloc[0]
        if (drawn := Variant(first.method, first.variant)).method == REFERENCE:
            continue
        caption = f"After Figure 2 of Gao et al.: training images, above two draws of {drawn.title}."
        yield Photograph(
            _named("gao-figure-2", scores, ours),
            caption,
            homes[first.run].folder.run(first.run).examples_path,
        )
    if scores.id_split and len(scores.variants) > 1:
        caption = (
            "After Figure 3 of Gao et al.: ID against OOD scores, with standard errors over seeds. "
            "A dashed line, given the runs to fit one, is the OOD score that an ID score predicts."
        )
        yield Plot("gao-figure-3", caption, figures.id_against_ood(scores, quoting))
    if len(scores.colours):
        caption = f"After Figure 4 of Gao et al.: each class's brightness, by {scores.noun}."
        if scores.colours.domain.nunique() > figures.MOST_HOSPITALS:
            caption += " These are the largest in each split of the first fold."
        yield Plot("gao-figure-4", caption, figures.brightness(scores.colours, scores.classes))
    yield from gao_tables(scores) if quoting else ()


def _irie(scores: Scores, quoting: bool) -> Items:
    yield from irie_tables(scores) if quoting else ()
    if "irie-figure-1" in scores.traits.figures and len(scores.labels_seen):
        caption = "After Figure 1 of Irie et al.: how many labels a camera sees. The lines mark 50% and 75%."
        yield Plot("irie-figure-1", caption, figures.labels_per_camera(scores.labels_seen, quoting))
    if (erm := scores.main(REFERENCE)) and scores.log(erm).step.nunique() > 1:
        caption = "ERM's OOD scores along training."
        yield Plot("curves", caption, figures.validation_against_test(scores, erm))


def _details(scores: Scores, homes: dict[str, Records]) -> Items:
    yield from (tables.breakdown_table(scores, by) for by in BREAKDOWNS)
    for each in dict.fromkeys([scores.chosen, *filter(None, map(scores.main, scores.custom_methods))]):
        caption = f"What {each.title} takes each class for on OOD test, over all seeds."
        yield Plot(_named("confusion", scores, each), caption, figures.confusion(scores, each))
    run, step = scores.best_run(scores.chosen)
    caption = f"The most confident mistakes of {scores.chosen.title} on OOD test."
    yield Photograph("mistakes", caption, homes[run].folder.picture_path(f"{run}-{step}-mistakes"))


def mistakes(scores: Scores, run: Run, step: int) -> Table:
    """The key to the photograph of them."""
    names = scores.classes
    cells = [
        [str(n), row.image, names[row.label], names[row.prediction], f"{row.confidence:.2f}"]
        for n, row in enumerate(run.mistakes(step).itertuples(), 1)
    ]
    header = ["Number", "Image", "Label", "Taken for", "Confidence"]
    return Table(
        "mistakes", f"The key to those mistakes. They were made by {run.folder.name}.", header, cells
    )
