"""The command line. Each command imports what it needs, so that `--help` is quick."""

import gc
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from tdlib.errors import InputError, match_name

app = typer.Typer(
    help="Replicate targeted augmentations, on simulators, real samples, WILDS or your own images.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Study = Annotated[str, Argument(help="A study's name, such as quick or real-cameras, or a YAML file.")]
StudyDir = Annotated[Path, Argument(metavar="DIR", help="A study's folder.")]
Data = Annotated[Path | None, Option(help="The folder that holds the datasets' folders, or your manifest.")]
Out = Annotated[Path | None, Option(help="The study's folder.  [default: outputs/STUDY]")]
Methods = Annotated[str | None, Option(help="Only these methods, the study's or built-in ones: erm,flip.")]
Seeds = Annotated[int | None, Option(help="How many seeds: 3 means 0, 1, 2.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting.")]
Jobs = Annotated[int | None, Option(help="Runs at a time.  [default: one a GPU, or one a core up to 4]")]
Executor = Annotated[str, Option(metavar="local|slurm", help="Run here, or as a Slurm job array.")]
DryRun = Annotated[bool, Option("--dry-run", help="Check the models and the data, and list the runs.")]
Estimate = Annotated[bool, Option("--estimate", help="Time a few steps, and print hours, disk and memory.")]
Json = Annotated[bool, Option("--json", help="Print only JSON.")]


@app.command("tune", help="Run a study's random searches. `replicate` then uses the winners.")
@app.command("replicate", help="Run a study's notebooks, and write its report.")
def run_study(
    context: typer.Context,
    study: Study = "quick",
    data: Data = None,
    out: Out = None,
    methods: Methods = None,
    seeds: Seeds = None,
    overrides: Set = None,
    jobs: Jobs = None,
    executor: Executor = "local",
    dry_run: DryRun = False,
    as_json: Json = False,
    estimate: Estimate = False,
) -> None:
    if as_json and not (dry_run or estimate):
        raise InputError("--json goes with --dry-run or --estimate.")
    if dry_run and estimate:
        raise InputError("Give --dry-run or --estimate. Neither trains anything.")
    if jobs is not None and jobs < 1:
        raise InputError(f"Bad value {jobs} for --jobs: it must be 1 or more.")
    on_slurm = match_name("executor", executor, ["local", "slurm"]) == "slurm"
    trains, tuning = not (dry_run or estimate), context.info_name == "tune"
    if trains and not on_slurm:
        _start_launcher()

    from tdlib.study import dry_run as listing
    from tdlib.study.estimate import estimate_study
    from tdlib.study.params import read_study
    from tdlib.study.replicate import Replication, plan_study

    params = read_study(study, methods, seeds, overrides or [])
    device = "auto" if not on_slurm else "cuda" if params.file.slurm.gpus else "cpu"
    plan = plan_study(params, out, data, fetch=trains, device=device)
    if dry_run:
        found = listing.dry_run(plan, tuning)
        print(*found.notes if as_json else (), sep="\n", end="\n" * as_json, file=sys.stderr)
        _show(found, as_json)
    elif estimate:
        _show(estimate_study(plan, jobs, tuning), as_json)
    else:
        work = Replication(plan, jobs, on_slurm)
        if not (work.tune() if tuning else work.replicate()[1]):
            raise typer.Exit(1)


@app.command()
def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Studies' folders, or folders of runs.")],
    images: Annotated[bool, Option(help="Show the dataset's images, or leave them out.")] = True,
    reference: Annotated[str, Option(help="The method that differences are taken from.")] = "erm",
    out: Annotated[
        Path | None, Option(help="Where to write.  [default: DIR; for several, outputs/combined]")
    ] = None,
) -> None:
    """Rebuild the tables, figures and report of one study or several, from their records."""
    from tdlib.report import write_report

    print(write_report(folders, out=out, reference=reference, images=images).summary)


@app.command()
def export(folder: StudyDir) -> None:
    """Write a WILDS study's predictions as leaderboard files."""
    from tdlib.study.export import export

    print(*export(folder), sep="\n")


@app.command()
def fetch(
    name: Annotated[
        str, Argument(help="A sample, such as cct-night or brca-m2c, or a study that needs some.")
    ],
    data: Annotated[
        Path | None, Option(help="Where to put it.  [default: TDLIB_DATA, or your cache]")
    ] = None,
) -> None:
    """Download a real sample from its public source."""
    from tdlib.data.samples.fetch import fetch, fetchable
    from tdlib.study.params import packaged_studies, read_study

    is_file = Path(name).suffix.lower() in (".yaml", ".yml")
    name = name if is_file else match_name("sample", name, [*fetchable(), *packaged_studies()])
    wanted = [name] if name in fetchable() else [config.dataset for config in read_study(name).configs]
    if not (wanted := [each for each in dict.fromkeys(wanted) if each in fetchable()]):
        raise InputError(f"The study {name} has nothing to download.")
    print(*dict.fromkeys(fetch(each, data) for each in wanted), sep="\n")


@app.command()
def check(
    path: Annotated[Path, Argument(help="A table, a folder, a JSON listing or a YAML description file.")],
    as_json: Json = False,
) -> None:
    """Count your images, and list every fault in them."""
    from tdlib.own.check import check

    _show(found := check(path), as_json)
    if found.faults:
        raise typer.Exit(1)


@app.command()
def diagnose(
    target: Annotated[
        str, Argument(metavar="PATH_OR_DATASET", help="Whatever `check` reads, or a name such as eurosat.")
    ],
    study: Annotated[
        str | None, Option(help="A study or a YAML file, whose own augmentations are tried too.")
    ] = None,
    data: Annotated[Path | None, Option(help="With a name, the folder that holds its folder.")] = None,
    out: Annotated[Path, Option(help="Where to write the page.")] = Path("outputs/diagnosis"),
    overrides: Set = None,
    images: Annotated[bool, Option(help="Show the dataset's images, or leave them out.")] = True,
    as_json: Json = False,
) -> None:
    """Before training: find the gap at new domains, what it is made of, and what augmentations do to it."""
    from tdlib.diagnose.command import run

    _show(run(target, study, data, overrides or [], out, images), as_json)


@app.command()
def audit(
    log_dir: Annotated[Path, Argument(help="A folder of *_eval.csv files from WILDS's own scripts.")],
    as_json: Json = False,
) -> None:
    """Show which epoch each selection rule picks, and what that costs on test."""
    from tdlib.analyse.audit import audit

    _show(audit(log_dir), as_json)


@app.command()
def predict(
    run_dir: Annotated[Path, Argument(metavar="DIR", help="A study's folder, a run's, or WILDS's *.pth.")],
    images: Annotated[Path, Argument(help="A folder of images, a manifest, or one image.")],
    out: Annotated[Path, Option(metavar="FILE.csv", help="Where to write the labels.")],
    target: Annotated[
        float | None, Option(help="The accuracy that unreviewed labels are to have.  [default: 0.9]")
    ] = None,
    pool: Annotated[
        bool | None, Option(help="Give a group's images one label.  [default: if it helped on validation]")
    ] = None,
    page: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write thumbnails, least sure first.")
    ] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
    data: Annotated[Path | None, Option(help="iWildCam's metadata, to name a *.pth's classes.")] = None,
) -> None:
    """Label new images, and with a study's folder mark those that need review."""
    from tdlib.own.predict import predict_files

    if predict_files(run_dir, images, out, device, target, pool, page, data):
        raise typer.Exit(1)


@app.command()
def score(
    predictions: Annotated[
        list[Path],
        Argument(help="Tables of path and label, SpeciesNet's JSON, or WILDS's *_pred.csv or their folders."),
    ],
    data: Annotated[Path, Option(help="Your true labels, as `check` reads them, or WILDS's metadata.")],
    metric: Annotated[
        str | None, Option(help="macro_f1 or accuracy.  [default: macro_f1, or WILDS's official one]")
    ] = None,
    as_json: Json = False,
    out: Annotated[Path | None, Option(help="Keep WILDS's predictions as a study, for `report`.")] = None,
) -> None:
    """Score any tool's predictions by domain, with intervals and paired differences."""
    from tdlib.own.score import score_files

    _show(score_files(predictions, data, metric, out), as_json)


def _start_launcher() -> None:
    """Import what the study and its kernels both need, once and quickly, and fork the kernels' launcher."""
    if "torch" in sys.modules:  # This is a part of some other program, which may have computed already.
        return
    # jsonschema does without this parser of addresses, which takes half as long to import as torch.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    gc.disable()
    from tdlib.study.warm_kernel import Launcher

    gc.freeze()
    gc.enable()
    Launcher.get(fork=True)


def _show(result: Any, as_json: bool) -> None:
    print(json.dumps(result.as_json(), indent=1, allow_nan=False) if as_json else result.text())


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # Windows would write redirected output in a narrow code page.
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
