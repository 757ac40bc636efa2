"""The user's own images: one reader a format, one check, and the dataset that they make."""
