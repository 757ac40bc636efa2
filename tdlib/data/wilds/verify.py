"""One hash for hundreds of thousands of images, which later runs look up without a record of each."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import pooch
from filelock import FileLock

from tdlib.data.verify import check_images, stat_key
from tdlib.files import write_text


def verified_content(folder: Path, names: Sequence[str]) -> str:
    """A hash of the files' bytes. All that are missing or damaged are counted in one error.

    The first call decodes every file. Later ones only compare sizes and times of modification.
    """
    root, stamps = str(folder.resolve()), hashlib.sha256()
    for name in names:
        stamps.update(os.fsencode(f"{root}/{name} {stat_key(root, name)}\n"))
    note = pooch.os_cache("tdlib") / "verified" / stamps.hexdigest()
    if not note.exists():
        note.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(note.with_name(f".{note.name}.lock")):
            if not note.exists():
                write_text(note, _decode_all(folder, names))
    return note.read_text(encoding="utf-8")


def _decode_all(folder: Path, names: Sequence[str]) -> str:
    digests = (bytes.fromhex(file.sha256) for file in check_images(folder, names))
    return hashlib.sha256(b"".join(digests)).hexdigest()
