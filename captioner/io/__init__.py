"""Files, folders and threads: nothing about captions."""
