"""Describe photos, and see where the model looked for each word.

>>> import captioner
>>> captioner.load().caption("dog.jpg").text
"""

from captioner.decoding.options import Options
from captioner.errors import CaptionerError, PhotoError, UsageError
from captioner.inference import Captioner, load
from captioner.results import Caption

__all__ = ["Caption", "Captioner", "CaptionerError", "Options", "PhotoError", "UsageError", "load"]
