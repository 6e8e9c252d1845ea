"""Captioning many files: finding them, writing results as they come, and resuming."""
