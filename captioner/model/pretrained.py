"""The pretrained encoders that the bundled models stand on, and their weights by our networks' names."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import safe_open


class HubFile(NamedTuple):
    name: str
    sha256: str
    megabytes: int


class TextTower(NamedTuple):
    name: str
    weights: HubFile
    tokenizer: HubFile
    most_tokens: int
    padding: int | None = None
    """The token that fills a text up to `most_tokens`, for a tower that gives nonsense without it."""


@dataclass(frozen=True)
class Pretrained:
    architecture: str
    repository: str
    revision: str
    weights: HubFile
    text: TextTower
    merges: tuple[int, ...] = ()


CLIP = Pretrained(
    architecture="resnet50_clip.openai",
    repository="timm/resnet50_clip.openai",
    revision="ec3d92cf63a5f9d591f0d611b736895966c73076",
    weights=HubFile(
        "model.safetensors", "95feb653fcddf239530c87f2b26bf5306fd7c3c20d8a1818d4e826099f12d677", 154
    ),
    text=TextTower(
        name="clip",
        weights=HubFile(
            "open_clip_model.safetensors",
            "da0baa37fb2211eee5729ab69ed587eb10d48f5b7076ceeed01552fc3d4cb4ee",
            408,
        ),
        tokenizer=HubFile(
            "tokenizer.json", "72ed5c96db5729294468543e4bc75fce14ca63f58e37300290189ba1c1e52b85", 2
        ),
        most_tokens=77,
    ),
)
_BOTH_SIGLIP_TOWERS = HubFile(
    "model.safetensors", "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8", 813
)
SIGLIP = Pretrained(
    architecture="vit_base_patch16_siglip_224.webli",
    repository="google/siglip-base-patch16-224",
    revision="7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    weights=_BOTH_SIGLIP_TOWERS,
    text=TextTower(
        name="siglip",
        weights=_BOTH_SIGLIP_TOWERS,
        tokenizer=HubFile(
            "tokenizer.json", "c6e405cb7c670d56636a9402c81023a55bc6c3c53d89cf02b92f5c5005bfe920", 2
        ),
        most_tokens=64,
        padding=1,
    ),
    merges=(0, 0, 0, 0, 0, 64, 0, 0, 40),
)
PRETRAINED = (CLIP, SIGLIP)

_SIGLIP_TO_TIMM = {
    "embeddings.patch_embedding": "patch_embed.proj",
    "embeddings.position_embedding.weight": "pos_embed",
    "encoder.layers": "blocks",
    "layer_norm": "norm",
    "self_attn.out_proj": "attn.proj",
    "self_attn": "attn",
    "post_layernorm": "norm",
    "head.attention.out_proj": "attn_pool.proj",
    "head.layernorm": "attn_pool.norm",
    "head.probe": "attn_pool.latent",
    "head": "attn_pool",
}
_SIGLIP_TO_OPEN_CLIP = {
    "embeddings.position_embedding.weight": "positional_embedding",
    "embeddings.token_embedding": "token_embedding",
    "encoder.layers": "transformer.resblocks",
    "final_layer_norm": "ln_final",
    "layer_norm": "ln_",
    "self_attn": "attn",
    "fc1": "c_fc",
    "fc2": "c_proj",
    "head": "text_projection",
}


def find_pretrained(name: str) -> Pretrained | None:
    return next((one for one in PRETRAINED if name in (one.architecture, one.repository)), None)


def read_pretrained(path: Path) -> dict[str, np.ndarray]:
    """A file of timm's, or SigLIP's image tower, by the names in `networks.encoder.Encoder`."""
    with safe_open(path, "numpy") as file:
        names = file.keys()
    tower = [name for name in names if name.startswith("vision_model.")]
    tensors = {name: _read_one(path, name) for name in tower or names}
    return {f"network.{name}": tensor for name, tensor in (_as_timm(tensors) if tower else tensors).items()}


def read_text_tower(path: Path) -> dict[str, np.ndarray]:
    """A file of open_clip's, or SigLIP's text tower, by the names in `networks.text_encoder.TextEncoder`."""
    with safe_open(path, "numpy") as file:
        names = file.keys()
    tensors = {name: _read_one(path, name) for name in names if not name.startswith(("vis", "logit_"))}
    if any(name.startswith("text_model.") for name in tensors):
        tensors = _renamed(tensors, {"text_model.": ""} | _SIGLIP_TO_OPEN_CLIP, "in_proj_")
    return {f"network.{name}": tensor for name, tensor in tensors.items()}


def _read_one(path: Path, name: str) -> np.ndarray:
    # Opened anew each time, or the mapped file would count in memory beside the copies of its tensors.
    with safe_open(path, "numpy") as file:
        return file.get_tensor(name)


def _renamed(tower: dict[str, np.ndarray], changes: dict[str, str], joined: str) -> dict[str, np.ndarray]:
    """With each layer's query, key and value projections as one, named `joined`. Uses up `tower`."""
    pattern = re.compile("|".join(map(re.escape, changes)))
    tensors = {pattern.sub(lambda found: changes[found[0]], name): tower.pop(name) for name in list(tower)}
    for name in [name for name in tensors if ".q_proj." in name]:
        parts = [tensors.pop(name.replace("q_proj", f"{part}_proj")) for part in "qkv"]
        tensors[name.replace("q_proj.", joined)] = np.concatenate(parts)
    return tensors


def _as_timm(tower: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    tensors = _renamed(tower, {"vision_model.": ""} | _SIGLIP_TO_TIMM, "qkv.")
    for kind in ("weight", "bias"):
        joined = tensors.pop(f"attn_pool.attention.in_proj_{kind}")
        tensors[f"attn_pool.q.{kind}"], tensors[f"attn_pool.kv.{kind}"] = np.split(joined, [len(joined) // 3])
    tensors["pos_embed"] = tensors["pos_embed"][None]
    return tensors
