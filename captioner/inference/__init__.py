"""Photos to captions."""

from captioner.inference.hub_model import require_own_model
from captioner.inference.loading import load
from captioner.inference.model import DEFAULTS, Captioner

__all__ = ["DEFAULTS", "Captioner", "load", "require_own_model"]
