"""One adapter for each format, from its files to rows. `reading.py` takes the rows from there."""
