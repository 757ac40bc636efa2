"""What each method minimises. `erm.py` has the base class."""
