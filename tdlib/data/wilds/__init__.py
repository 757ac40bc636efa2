"""Readers for three WILDS datasets, from a copy that the user brings. None of them imports `wilds`."""
