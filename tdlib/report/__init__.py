"""Figures, tables and the page, drawn from what `tdlib.analyse` found."""
