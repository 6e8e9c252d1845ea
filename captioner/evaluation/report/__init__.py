"""An evaluation for people to read: tables, charts and a self-contained page."""
