"""The figures of `tdlib diagnose` in a notebook, each with the numbers behind it."""

from tdlib.course.plots import show, show_table
from tdlib.diagnose import Diagnosis, page
from tdlib.diagnose.words import Words


def show_shift(found: Diagnosis) -> None:
    """The gap and its parts, and what each plain property tells."""
    words = Words(found)
    for plot in filter(None, [page.parts(words), page.properties(words)]):
        show(plot.figure)
    if gap := found.gap:
        print(
            f"A quick model scores {gap.id_score:.1%} ID and {gap.ood_score:.1%} on validation.",
            f"From class mix alone it would score {gap.id_score - gap.class_mix.estimate:.1%} there.",
        )
    if table := words.answers[1].table:
        show_table(table)
    print("Shortcuts:", ", ".join(found.shortcuts) or "none is shown")


def show_effects(found: Diagnosis) -> None:
    """Each augmentation's draws beside images from other domains, and the skills that it leaves."""
    if plot := page.draws(words := Words(found)):
        show(plot.figure, photograph=True)
    if table := words.answers[2].table:
        show_table(table)
