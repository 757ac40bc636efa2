"""Formulas as MathML, which a browser draws with no script. One that cannot be read fails the build."""

from docutils import nodes
from math_core import LatexToMathML
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

_convert = LatexToMathML().convert_with_local_state


def _inline(writer: HTML5Translator, node: nodes.math) -> None:
    writer.body.append(_convert(node.astext(), displaystyle=False))
    raise nodes.SkipNode


def _displayed(writer: HTML5Translator, node: nodes.math_block) -> None:
    r"""MathML never breaks a line, so equations that `\qquad` sets apart become boxes that can wrap."""
    equations = (_convert(each, displaystyle=True) for each in node.astext().split(r"\qquad"))
    writer.body.append(f'<div class="formula">{"".join(equations)}</div>')
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (_inline, None), (_displayed, None))
