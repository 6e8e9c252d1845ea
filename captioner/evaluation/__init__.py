"""COCO's caption metrics, checks against object boxes, and the report."""
