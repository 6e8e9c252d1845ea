"""Finding photos by words, or by another photo."""
