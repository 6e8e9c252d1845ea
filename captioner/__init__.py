"""Describe photos, and see where the model looked for each word."""
