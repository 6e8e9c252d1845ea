"""Scoring captions: COCO's metrics, checks against object boxes, and the report."""

from captioner.evaluation.job import evaluate

__all__ = ["evaluate"]
