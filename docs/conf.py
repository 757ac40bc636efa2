"""How `make docs` builds the README, the manual and the saved notebooks into one site."""

import re
from typing import Any

project, html_title, html_theme = "Targeted augmentations", "Targeted augmentations", "furo"
html_show_copyright = html_show_sourcelink = html_copy_source = False
extensions = ["myst_nb"]
root_doc = "README"
include_patterns = ["README.md", "docs/*.md", "notebooks/*.ipynb"]
exclude_patterns = [".*", "outputs", "tests", "**/outputs"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
nb_execution_mode = "off"  # nbval checks that the saved outputs are current.

_CONTENTS = """
```{toctree}
:hidden:
:caption: The manual
%s
```

```{toctree}
:hidden:
:glob:
:caption: The course
notebooks/*
```
"""


def setup(app: Any) -> None:
    def add_contents(app: Any, name: str, source: list[str]) -> None:
        if name == root_doc:
            source[0] += _CONTENTS % "\n".join(re.findall(r"(?m)^\| \[.*?]\((docs/.*?)\.md\)", source[0]))

    app.connect("source-read", add_contents)
