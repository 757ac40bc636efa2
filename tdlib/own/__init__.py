"""The user's own images: reading them (start at `reading.py`), checking them, and labelling new ones."""
