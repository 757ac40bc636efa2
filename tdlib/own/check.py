"""Counting a user's images, and finding every fault in them at once."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from tdlib.data.dataset import EMPTY
from tdlib.data.splits import assign_splits, usual_folds
from tdlib.data.verify import FileInfo
from tdlib.errors import InputError
from tdlib.own import leaks
from tdlib.own.images import too_bright
from tdlib.own.listing import UNLABELLED, ImageRow, Listing, crosswise
from tdlib.own.names import printable
from tdlib.own.reading import read_listing
from tdlib.own.verify import identity, verify_images, verify_masks


@dataclass(frozen=True, eq=False)
class Check:
    listing: Listing
    table: pd.DataFrame
    """A row for each image, in the order of their paths. Labels are text, and a gap is None."""
    content: str
    """A hash of the images and masks."""
    folds: int | None
    """How many folds the splits were drawn for; None if they were given, or none can be drawn."""
    obstacle: str
    """Why no study can be run on these images, sound as they may be."""
    unlabelled: pd.DataFrame
    unlabelled_content: str
    """The same for the images of the split `unlabelled`, which the table and the hash above leave out."""

    @property
    def faults(self) -> list[str]:
        return [printable(fault) for fault in self.listing.faults]

    @property
    def warnings(self) -> list[str]:
        return [printable(warning) for warning in [self.obstacle, *self.listing.warnings] if warning]

    def as_json(self) -> dict[str, Any]:
        counts: dict[str, Any] = {"images": len(self.table) + len(self.unlabelled)}
        counts["images_with_boxes"] = sum(map(bool, self.table.boxes))
        for column in ("label", "domain", "split"):
            counts[f"{column}s"] = dict(sorted(Counter(self.table[column].dropna()).items()))
        counts["splits"] |= {UNLABELLED: len(self.unlabelled)} if len(self.unlabelled) else {}
        columns = [printable(line) for line in self.listing.columns]
        return counts | {"columns": columns, "faults": self.faults, "warnings": self.warnings}

    def text(self) -> str:
        found, table = self.as_json(), self.table
        lines = [
            printable(f"{found['images']:,} images, read as {self.listing.format}."),
            *found["columns"],
            f"{found['images_with_boxes']:,} have boxes, and {table['mask'].count():,} have masks.",
        ]
        drawn = f" (drawn with seed 0; fold 0 of {self.folds})" if self.folds else ""
        for key, title in {"labels": "Labels", "domains": "Domains", "splits": f"Splits{drawn}"}.items():
            if found[key]:
                lines += ["", title, *(f"{n:>9,}  {printable(name)}" for name, n in found[key].items())]
        for key in ("warnings", "faults"):
            if found[key]:
                lines += ["", f"{key.title()}: {len(found[key]):,}", *(f"  {line}" for line in found[key])]
        closing = "No faults, but the first warning stops a study." if self.obstacle else "No faults."
        return "\n".join(lines if found["faults"] else [*lines, "", closing])


def check(path: Path, blind: bool = False) -> Check:
    """`blind` leaves out, unopened, the images that a `split` column keeps for testing."""
    listing = read_listing(Path(path))
    listing.rows = [row for row in listing.rows if not (blind and row.split in ("test", "id_test"))]
    rows, spare = ([row for row in listing.rows if (row.split == UNLABELLED) == each] for each in (0, 1))
    pictures: dict[str, str] = {}
    table, content = _examine(listing, rows, pictures)
    unlabelled, unlabelled_content = _examine(listing, spare, pictures)
    seen = unlabelled.picture.isin(table.image) | unlabelled.group.isin(table.group.dropna())
    copies = unlabelled.image[seen].tolist()
    listing.warn("Unlabelled images left out, as copies of a labelled image or in its group", copies)
    _check_names(table, listing)
    folds, obstacle, splits = None, "", [table.split] * any(row.split for row in rows)
    for split in sorted({"train", "test"} - {*table.split, "test" * blind}) if splits else ():
        listing.faults.append(f"No image is in '{split}'. Add some, or drop the split column.")
    (leaks.in_given_splits if splits else leaks.across_domains)(table, listing)
    # A row with a gap is a fault already. Stand-ins let the splits be counted all the same.
    whole = table.dropna(subset=["label", "domain"]).assign(label=0)
    whole = whole.assign(picture=whole.picture.fillna(whole.image))
    try:
        if not splits or (whole.domain.nunique() < 2 and not blind):
            count = usual_folds(whole.domain.nunique())
            splits, folds = [assign_splits(whole, count, fold, 0) for fold in range(max(count, 1))], count
            table["split"] = splits[0]
    except InputError as error:
        obstacle = str(error) if len(whole) else "No image has both a label and a domain."
    if table.label.nunique() == 1:
        obstacle = obstacle or "All images have one label, so there is nothing to tell apart."
    if len(table) and table.picture.isna().all():
        obstacle = f"No image could be opened. Their paths start from {listing.folder}; "
        obstacle += "`images` in a description file names another folder."
    _check_labels(table, splits, listing)
    _check_foregrounds(table, splits, listing)
    return Check(listing, table, content, folds, obstacle, unlabelled[~seen], unlabelled_content)


def _check_labels(table: pd.DataFrame, splits: list[pd.Series], listing: Listing) -> None:
    labels, tested = set(table.label.dropna()), set()
    for fold, split in enumerate(splits):
        tested |= set(table.label[split.index[split == "test"]])
        unseen = labels - set(table.label[split.index[split == "train"]])
        listing.warn(f"Labels never seen in training{f' in fold {fold}' * (len(splits) > 1)}", unseen)
    if tested:
        listing.warn("Labels at no test domain, of which the result says nothing", labels - tested)
    if any(table.boxes) and EMPTY not in labels:
        listing.warnings.append(
            f"No frame has the label '{EMPTY}', so Copy-Paste has no backgrounds. If yours have another, "
            f"rename it in a description file, as in `rename: {{blank: {EMPTY}}}`."
        )


def _check_foregrounds(table: pd.DataFrame, splits: list[pd.Series], listing: Listing) -> None:
    outlined = table.boxes.map(bool).astype(bool) | table["mask"].notna()
    if not outlined.any():
        return
    having = set(table.domain[outlined].dropna())
    lacking = set(table.domain[table.label != EMPTY].dropna()) - having
    if len(having) < len(lacking):
        listing.warn("The only domains that have boxes or masks", having)
    else:
        listing.warn("Domains that have no box or mask", lacking)
    bare = [str(n) for n, split in enumerate(splits) if not outlined[split.index[split == "train"]].any()]
    if bare:
        folds = f" in fold {' and '.join(bare)}" * (len(splits) > 1)
        listing.warnings.append(f"No training image{folds} has a box, so Copy-Paste has nothing to paste.")


def _examine(listing: Listing, rows: list[ImageRow], pictures: dict[str, str]) -> tuple[pd.DataFrame, str]:
    """Open the files, and fit the boxes to them.

    `picture` is the path of the first identical image. `pictures` collects those paths, by their pixels.
    """
    images, masks = verify_images(listing, rows), verify_masks(listing, rows)
    content, cells, turned = hashlib.sha256(), [], []
    for row in rows:
        image, mask, picture, boxes = images[row.path], masks.get(row.mask), None, []
        if isinstance(mask, str):
            listing.faults.append(f"{row} has the mask {row.mask}, which {mask}.")
        if isinstance(image, str):
            listing.faults += [f"{row} {fault}." for fault in (image, row.box_fault) if fault]
        else:
            picture, size = pictures.setdefault(image.picture, row.path), image.size
            content.update(f"{identity(row, image, mask)}\n".encode())
            if image.peak and row.bits and image.peak >= 2**row.bits:
                listing.faults.append(f"{row} {too_bright(image.peak, row.bits)}.")
            if isinstance(mask, FileInfo) and crosswise(mask.size, size):
                turned.append(row.mask)
            try:
                boxes = row.fractions(size)
            except InputError as error:
                listing.faults.append(f"{row} {error}.")
        texts = row.path, row.label, row.domain, row.split, row.group, row.region, row.mask
        cells.append((*(text or None for text in texts), picture, boxes, row))
    listing.warn("Masks that lie crosswise to their upright image, and are stretched over it", turned)
    columns = ["image", "label", "domain", "split", "group", "region", "mask", "picture", "boxes", "row"]
    return pd.DataFrame(cells, columns=columns, dtype=object), content.hexdigest()


def _check_names(table: pd.DataFrame, listing: Listing) -> None:
    misnamed = [name for name in set(table.domain.dropna()) if name.lower() in ("train", "val", "test")]
    listing.warn("Domains that are named like splits, though a domain is where an image comes from", misnamed)
    labelled = table.dropna(subset=["picture", "label"]).drop_duplicates(["picture", "label"])
    twins = labelled[labelled.duplicated("picture")]
    listing.warn("Identical images with different labels", (twins.picture + " = " + twins.image).tolist())
