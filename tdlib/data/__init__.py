"""Every source of images, as one type."""

from tdlib.data.dataset import Dataset
from tdlib.data.sources import load_dataset

__all__ = ["Dataset", "load_dataset"]
