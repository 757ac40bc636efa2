"""How `make docs` builds the README, the manual and the saved notebooks into one site."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent / "site"))

project, html_title, html_theme = "Targeted augmentations", "Targeted augmentations", "furo"
html_show_copyright = html_show_sphinx = html_show_sourcelink = html_copy_source = html_use_index = False
html_show_search_summary = False  # A page that was opened from disk may not read the others.
html_static_path, html_css_files = ["site/site.css"], ["site.css"]
html_math_renderer = "mathml"
extensions = ["myst_nb", "contents", "formulas", "linked_files", "small_screens"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "notebooks/*.ipynb"]
exclude_patterns = [".*", "outputs", "tests", "**/outputs"]
smartquotes = False  # It would turn the two hyphens of an option into a dash.
myst_enable_extensions = ["attrs_inline", "dollarmath"]
myst_heading_anchors = 4
nb_execution_mode = "off"  # nbval checks that the saved outputs are current.
nb_render_markdown_format = "myst"  # The default has no tables.
