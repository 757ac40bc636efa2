"""A page of the images that a model is least sure of."""

import io
from base64 import b64encode
from pathlib import Path

import jinja2
import pandas as pd

from tdlib.own.images import read_upright
from tdlib.own.listing import ImageRow
from tdlib.own.names import printable

MOST = 500
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Labels, least sure first</title>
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


def page(table: pd.DataFrame, images: list[ImageRow], folder: Path) -> str:
    rows = []
    for place, row in table.sort_values("confidence", kind="stable").head(MOST).iterrows():
        image, file = read_upright(folder / images[place].path, images[place].bits), io.BytesIO()
        image.thumbnail((320, 320))
        image.save(file, "jpeg", quality=80)
        rows.append({**row, "path": printable(row.path), "picture": b64encode(file.getvalue()).decode()})
    return jinja2.Template(_PAGE, autoescape=True).render(rows=rows, total=len(table))
