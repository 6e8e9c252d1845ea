"""A photo's captions as they are kept in files: one record type, and a reader and writer for each format."""

from captioner.records.reading import read_records
from captioner.records.record import Record

__all__ = ["Record", "read_records"]
