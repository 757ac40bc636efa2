"""Commands that stand beside a study, one to a file."""
