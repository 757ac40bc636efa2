"""A page of the images that a model is least sure of."""

import base64
import io
from pathlib import Path

import jinja2
import pandas as pd

from tdlib.errors import InputError
from tdlib.files import write_text
from tdlib.own.images import read_upright
from tdlib.own.listing import ImageRow
from tdlib.own.names import printable

MOST = 500
_OPENING = '<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>Labels, least sure first</title>'
_PAGE = """
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 14px/1.4 system-ui, sans-serif; margin: 1rem; }
main { display: grid; grid-template-columns: repeat(auto-fill, minmax(200px, 1fr)); gap: 1rem; }
figure { margin: 0; overflow-wrap: anywhere; }
img { width: 100%; }
small { color: #555; }
mark { padding: 0 .3em; }
</style>
<h1>Labels, least sure first</h1>
<p>{{ rows | length }} of {{ total }} images.</p>
<main>{% for row in rows %}
<figure><img src="data:image/jpeg;base64,{{ row.picture }}" alt="" loading="lazy"><figcaption>
<strong>{{ row.label }}</strong> {{ "%.2f" % row.confidence }}
{% if row.review %} <mark>review: {{ row.reason }}</mark>{% endif %}
{% if row.second_label %}<br>or {{ row.second_label }} {{ "%.2f" % row.second_confidence }}{% endif %}
<br><small>{{ row.path }}</small></figcaption></figure>{% endfor %}
</main></html>
"""


def check_place(page: Path) -> None:
    if page.suffix.lower() != ".html" or page.is_dir():
        raise InputError(f"--page names a file that ends in .html, and {page} is not one.")
    if page.exists() and b"<title>Labels, least sure first</title>" not in page.read_bytes()[:200]:
        raise InputError(f"{page} exists, and is not a page of thumbnails. Give --page another name.")


def write_page(page: Path, table: pd.DataFrame, entries: list[ImageRow], folder: Path) -> None:
    rows = []
    for place, row in table.sort_values("confidence", kind="stable").head(MOST).iterrows():
        image, file = read_upright(folder / entries[place].path, entries[place].bits), io.BytesIO()
        image.thumbnail((320, 320))
        image.save(file, "jpeg", quality=80)
        rows.append(
            {**row, "path": printable(row.path), "picture": base64.b64encode(file.getvalue()).decode()}
        )
    write_text(page, jinja2.Template(_OPENING + _PAGE, autoescape=True).render(rows=rows, total=len(table)))
