"""Choosing words: the options, the one search, and the filters on its scores."""
