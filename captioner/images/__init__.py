"""The only place where a file becomes pixels."""

from captioner.images.formats import PHOTO_SUFFIXES, photo_format
from captioner.images.identity import picture_digest
from captioner.images.loading import Photo, load_pixels, open_photo

__all__ = ["PHOTO_SUFFIXES", "Photo", "load_pixels", "open_photo", "photo_format", "picture_digest"]
