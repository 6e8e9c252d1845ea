"""From data sets to a model folder."""
