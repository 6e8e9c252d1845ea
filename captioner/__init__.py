"""Describe photos, and see where the model looked for each word.

>>> import captioner
>>> captioner.load().caption("dog.jpg").text
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from captioner.decoding.options import Options
from captioner.errors import CaptionerError, PhotoError, UsageError
from captioner.inference import Captioner, load
from captioner.results import Caption

if TYPE_CHECKING:
    from captioner.evaluation import evaluate
    from captioner.library.counts import Counts
    from captioner.library.folder import caption_folder
    from captioner.library.search.finding import Match, search

__version__ = "0.1.0"
__all__ = [
    "Caption",
    "Captioner",
    "CaptionerError",
    "Counts",
    "Match",
    "Options",
    "PhotoError",
    "UsageError",
    "caption_folder",
    "evaluate",
    "load",
    "search",
]

# A program that only captions should not wait for these to be imported.
_LATE = {
    "Counts": "library.counts",
    "caption_folder": "library.folder",
    "evaluate": "evaluation",
    "Match": "library.search.finding",
    "search": "library.search.finding",
}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LATE[name]}"), name)
