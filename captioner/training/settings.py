"""A run's settings: defaults, then a preset, then the user's file, then flags."""

import difflib
import tomllib
import typing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from captioner.errors import UsageError
from captioner.model.config import DecoderConfig
from captioner.records.text import read_text

PRESETS = Path(__file__).parent / "presets"

Kind = TypeVar("Kind")


@dataclass(frozen=True)
class Settings:
    """docs/training.md explains each. None is chosen from the size of the data by `suited`."""

    encoder: str | None = None
    before_pooling: bool = False
    init: str | None = None
    decoder: DecoderConfig = field(default_factory=DecoderConfig)
    names: str | None = None
    name_bonus: float = 0.0
    tidy: bool | None = None
    captions_without_photos: str | None = None
    epochs: int | None = None
    self_critical_epochs: int = 0
    batch_size: int | None = None
    learning_rate: float | None = None
    self_critical_learning_rate: float = 2e-5
    self_critical_offset: float = 0.0
    weight_decay: float = 0.1
    label_smoothing: float = 0.1
    min_word_count: int | None = None
    freeze_vocabulary: bool = False
    cell_share: float = 0.5
    summary_noise: float = 0.3
    repetition: float = 0.0
    guidance: float = 0.3
    guide_encoder: str | None = None
    doubly_stochastic: float = 0.0
    sampling_weight: float = 0.1
    entropy_weight: float = 0.002
    fine_tune_stages: int = 0
    fine_tune_encoder: bool = False
    encoder_learning_rate: float = 1e-5
    mixed_precision: bool = True
    save_seconds: float = 120.0
    tensorboard: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, int | float) and not 0 <= value < float("inf"):
                raise UsageError(f"{name} must be 0 or more, not {value}")
        for name in ("batch_size", "min_word_count", "cell_share"):
            if getattr(self, name) == 0:
                raise UsageError(f"{name} must be above 0")
        for name in ("cell_share", "label_smoothing"):
            if getattr(self, name) > 1:
                raise UsageError(f"{name} must be at most 1")
        if self.epochs == 0 and not self.self_critical_epochs:
            raise UsageError("epochs must be 1 or more, unless there are self_critical_epochs")
        if self.decoder.as_published and (self.names != "none" or self.captions_without_photos):
            raise UsageError(
                f'{self.decoder.context} attention reads only cells: it needs names = "none", '
                "and no captions_without_photos"
            )

    def suited(self, photos: int, captions: int) -> "Settings":
        """With what was left open chosen for this much data: few photos get small batches, many epochs."""
        batch_size = self.batch_size or min(max(photos // 20, 4), 32 if captions > 3 * photos else 64)
        enough, most = (150, 15) if self.init else (1200, 30)  # steps, and epochs
        chosen = {
            "batch_size": batch_size,
            "epochs": min(max(round(enough * batch_size / photos), 3 if self.init else 5), most),
            "learning_rate": 3e-4 if self.init else 1e-3,
            "min_word_count": 4 if captions > 20_000 and not self.init else 1,
        }
        return replace(self, **{name: value for name, value in chosen.items() if getattr(self, name) is None})  # type: ignore[arg-type]


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def resolve_settings(
    preset: str | None, file: Path | None, flags: dict[str, Any], initial: DecoderConfig | None
) -> Settings:
    """`initial` is the decoder of the model that training starts from, whose shape cannot change."""
    if preset is not None and preset not in preset_names():
        raise UsageError(f"unknown decoder {preset!r}; choose from {', '.join(preset_names())}")
    own = _read(file) if file else {}
    chosen = preset or _implied_preset(own.get("decoder"), initial or DecoderConfig())
    settings = _overlaid(Settings(), _read(PRESETS / f"{chosen}.toml"), "the preset")
    if initial:  # it brings its own encoder
        settings = replace(settings, encoder=None, decoder=settings.decoder if preset else initial)
    settings = _overlaid(settings, own, str(file))
    settings = _overlaid(
        settings, {name: value for name, value in flags.items() if value is not None}, "flags"
    )
    if initial and replace(settings.decoder, dropout=initial.dropout) != initial:
        raise UsageError(f"the decoder's shape comes from {settings.init}; do not set another beside --init")
    return settings


def _implied_preset(table: object, otherwise: DecoderConfig) -> str:
    """The preset for the user's `[decoder]` table, which has not been checked yet."""
    given = table if isinstance(table, dict) else {}
    implied = f"paper-{given.get('context', otherwise.context)}", given.get("kind")
    return next((name for name in implied if name in preset_names()), otherwise.kind)


def initial_model(file: Path | None, flag: str | None) -> str | None:
    named = flag or (_read(file).get("init") if file else None)
    return named if isinstance(named, str) else None


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UsageError(f"{path}: no such file")
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: not valid TOML ({error})") from error


def _overlaid(base: Kind, values: dict[str, Any], source: str) -> Kind:
    kinds = typing.get_type_hints(type(base))
    changes = {}
    for name, value in values.items():
        if name not in kinds:
            close = difflib.get_close_matches(name.lower(), kinds, 1)
            hint = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(kinds)}"
            raise UsageError(f"{source}: unknown key {name!r}; {hint}")
        kind = (typing.get_args(kinds[name]) or (kinds[name],))[0]
        if kind is DecoderConfig and isinstance(value, dict):
            changes[name] = _overlaid(getattr(base, name), value, source)
        elif type(value) is kind or (kind is float and type(value) is int):
            changes[name] = kind(value)
        else:
            expected = "a [decoder] table" if kind is DecoderConfig else f"of type {kind.__name__}"
            raise UsageError(f"{source}: {name} must be {expected}, not {value!r}")
    try:
        return replace(base, **changes)  # type: ignore[type-var]
    except UsageError as error:
        raise UsageError(f"{source}: {error}") from error
