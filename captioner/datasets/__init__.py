"""Each layout of photos and captions, read into examples."""

from captioner.datasets.examples import SPLITS, Dataset, Example, make_splits
from captioner.datasets.layouts import read_dataset
from captioner.records.names import coco_id

__all__ = ["SPLITS", "Dataset", "Example", "coco_id", "make_splits", "read_dataset"]
