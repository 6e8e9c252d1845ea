"""Each layout of photos and captions, read into one record type."""

from captioner.datasets.layouts import read_dataset
from captioner.datasets.records import SPLITS, Dataset, Example, coco_id, make_splits

__all__ = ["SPLITS", "Dataset", "Example", "coco_id", "make_splits", "read_dataset"]
