"""Small surveys, and writers that put the same rows into each format."""

import csv
import json
import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import openpyxl
from PIL import Image

SIZE = (40, 32)


def picture(path, seed, size=SIZE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    Image.fromarray(pixels).save(path, **options)
    return pixels


def survey(folder, domains=4, labels=("deer", "empty", "fox"), each=2):
    """Rows of a manifest. Their images are written as a folder tree."""
    rows = []
    for domain in (f"cam{number}" for number in range(domains)):
        for label in labels:
            for number in range(each):
                path = f"{domain}/{label.replace('/', '_')}/{number}.png"
                picture(folder / path, len(rows))
                boxes = [] if label == "empty" else [[4 + number, 8, 20, 16]]
                rows.append({"path": path, "label": label, "domain": domain, "boxes": boxes})
    return rows


def cells(rows):
    def text(value):
        return (json.dumps(value) if value else "") if isinstance(value, list) else value

    header = list(dict.fromkeys(name for row in rows for name in row))
    return [header, *([text(row.get(name, "")) for name in header] for row in rows)]


def write_csv(path, rows, **options):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **options).writerows(cells(rows))
    return path


def write_xlsx(path, rows):
    book = openpyxl.Workbook()
    for row in cells(rows):
        book.active.append(row)
    book.save(path)
    return path


def write_json(path, content):
    path.write_text(json.dumps(content))
    return path


def coco(rows):
    names = sorted({row["label"] for row in rows})
    return {
        "categories": [{"id": number, "name": name} for number, name in enumerate(names)],
        "images": [
            {"id": f"i{number}", "file_name": row["path"], "location": row["domain"]}
            for number, row in enumerate(rows)
        ],
        "annotations": [
            {"image_id": f"i{number}", "category_id": names.index(row["label"]), "bbox": box}
            for number, row in enumerate(rows)
            for box in row["boxes"] or [None]
        ],
    }


def fractions(folder, row):
    with Image.open(folder / row["path"]) as image:
        return (np.reshape(row["boxes"], (-1, 4)) / (image.size * 2)).tolist()


def megadetector(folder, rows, prefix=""):
    return {
        "detection_categories": {"1": "animal", "2": "person", "3": "vehicle"},
        "images": [
            {
                "file": prefix + row["path"],
                "detections": [{"category": "1", "conf": 0.9, "bbox": box} for box in fractions(folder, row)],
            }
            for row in rows
        ],
    }


def camtrap_tables(folder, rows):
    start = datetime(2021, 5, 1, tzinfo=UTC)
    return {
        "deployments": [
            {"deploymentID": f"d-{name}", "locationID": name} for name in sorted({r["domain"] for r in rows})
        ],
        "media": [
            {
                "mediaID": f"m{number}",
                "deploymentID": f"d-{row['domain']}",
                "timestamp": (start + timedelta(minutes=number)).isoformat(),
                "filePath": row["path"],
                "fileMediatype": "image/png",
            }
            for number, row in enumerate(rows)
        ],
        "observations": [
            {
                "deploymentID": f"d-{row['domain']}",
                "mediaID": f"m{number}",
                "observationLevel": "media",
                "observationType": "blank" if row["label"] == "empty" else "animal",
                "scientificName": "NA" if row["label"] == "empty" else row["label"],
                **dict(zip(["bboxX", "bboxY", "bboxWidth", "bboxHeight"], box, strict=False)),
            }
            for number, row in enumerate(rows)
            for box in fractions(folder, row) or [[]]
        ],
    }


def write_camtrap(folder, tables):
    for name, rows in tables.items():
        write_csv(folder / f"{name}.csv", rows)
    resources = [{"name": name, "path": f"{name}.csv"} for name in tables]
    return write_json(folder / "datapackage.json", {"resources": resources})


def write_tree(folder, rows):
    write_json(folder / "detections.json", megadetector(folder, rows))
    return folder


FORMATS = {
    "csv": lambda folder, rows: write_csv(folder / "survey.csv", rows),
    "tsv": lambda folder, rows: write_csv(folder / "survey.tsv", rows, delimiter="\t"),
    "xlsx": lambda folder, rows: write_xlsx(folder / "survey.xlsx", rows),
    "coco": lambda folder, rows: write_json(folder / "survey.json", coco(rows)),
    "camtrap": lambda folder, rows: write_camtrap(folder, camtrap_tables(folder, rows)),
    "tree": write_tree,
}


def copy_in(folder, source, domain, label, boxes):
    path = f"{domain}/{label}/{source.name}"
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, folder / path)
    return {"path": path, "label": label, "domain": domain, "boxes": boxes}
