"""The pretrained encoders that the bundled models stand on, and their weights by timm's names."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open


@dataclass(frozen=True)
class Pretrained:
    architecture: str
    repository: str
    revision: str
    sha256: str
    """Of its `model.safetensors`."""
    megabytes: int
    merges: tuple[int, ...] = ()


CLIP = Pretrained(
    architecture="resnet50_clip.openai",
    repository="timm/resnet50_clip.openai",
    revision="ec3d92cf63a5f9d591f0d611b736895966c73076",
    sha256="95feb653fcddf239530c87f2b26bf5306fd7c3c20d8a1818d4e826099f12d677",
    megabytes=154,
)
SIGLIP = Pretrained(
    architecture="vit_base_patch16_siglip_224.webli",
    repository="google/siglip-base-patch16-224",
    revision="7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    sha256="2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
    megabytes=813,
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


def find_pretrained(name: str) -> Pretrained | None:
    return next((one for one in PRETRAINED if name in (one.architecture, one.repository)), None)


def read_pretrained(path: Path) -> dict[str, np.ndarray]:
    """A file of timm's, or SigLIP's image tower, by the names in `networks.encoder.Encoder`."""
    with safe_open(path, "numpy") as file:
        names = file.keys()
    tower = [name for name in names if name.startswith("vision_model.")]
    tensors = {name: _read_one(path, name) for name in tower or names}
    return {f"network.{name}": tensor for name, tensor in (_as_timm(tensors) if tower else tensors).items()}


def _read_one(path: Path, name: str) -> np.ndarray:
    # Opened anew each time, or the mapped file would count in memory beside the copies of its tensors.
    with safe_open(path, "numpy") as file:
        return file.get_tensor(name)


def _as_timm(tower: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    pattern = re.compile("|".join(map(re.escape, _SIGLIP_TO_TIMM)))
    tensors = {
        pattern.sub(lambda found: _SIGLIP_TO_TIMM[found[0]], name.removeprefix("vision_model.")): tower.pop(
            name
        )
        for name in list(tower)
    }
    for name in [name for name in tensors if ".q_proj." in name]:
        parts = [tensors.pop(name.replace("q_proj", f"{part}_proj")) for part in "qkv"]
        tensors[name.replace("q_proj", "qkv")] = np.concatenate(parts)
    for kind in ("weight", "bias"):
        joined = tensors.pop(f"attn_pool.attention.in_proj_{kind}")
        tensors[f"attn_pool.q.{kind}"], tensors[f"attn_pool.kv.{kind}"] = np.split(joined, [len(joined) // 3])
    tensors["pos_embed"] = tensors["pos_embed"][None]
    return tensors
