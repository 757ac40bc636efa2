"""Copy a study's records to outputs/published, and report on them there without pictures of its images.

    python scripts/publish.py FOLDER...

A folder in outputs/published is itself reported anew. To keep the files small, methods other than ERM are
published at the study's own selection rule alone.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tdlib.folder import StudyFolder
from tdlib.methods import REFERENCE
from tdlib.report import write_report

PUBLISHED = Path(__file__).parents[1] / "outputs" / "published"
RECORDS = ("runs", "results", "curves", "confusion", "census", "colours", "tuning")


def publish(source: StudyFolder) -> Path:
    records = {name: source.read_record(name) for name in RECORDS if source.record_path(name).exists()}
    if not records["runs"].finished.all():
        sys.exit(f"{source.path} has runs that failed or have not finished.")
    results = records["results"]
    records["results"] = results[results.primary | (results.method == REFERENCE)]
    target = PUBLISHED / source.path.resolve().name
    with TemporaryDirectory() as scratch:
        draft = StudyFolder(Path(scratch, target.name))
        draft.write(source.entries, **source.about)
        for name, table in records.items():
            draft.write_record(name, table)
        write_report(draft.path, images=False)
        shutil.rmtree(target, ignore_errors=True)
        return Path(shutil.copytree(draft.path, target))


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        print(publish(StudyFolder(Path(folder))))
