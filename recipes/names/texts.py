"""Each name as a unit vector, from the text tower that goes with an encoder."""

import numpy as np
import torch
from tokenizers import Tokenizer
from tqdm import tqdm
from transformers import SiglipTextModel

from captioner.io.files import cache_folder
from captioner.io.parallel import batches
from captioner.model.checkpoint import digest_of
from captioner.model.english import article
from captioner.model.hub import hub_file
from captioner.model.names import Name, Names
from captioner.model.pretrained import SIGLIP
from captioner.training.distributed import half_precision
from captioner.training.text_only import embed_groups

CLIP_PROMPTS = (
    "a photo of {a_name}.",
    "a close-up photo of the {name}.",
    "a bad photo of {a_name}.",
    "{name}",
    "a photo of {a_name}, a type of {kind}.",
)
SIGLIP_PROMPT = "a photo of {a_name}"
SIGLIP_TOKENS, SIGLIP_PAD = 64, 1  # it was trained on padded text, and gives nonsense without the padding
CPU = torch.device("cpu")


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def prompted(prompt: str, names: Names) -> list[str]:
    def fill(name: Name) -> str:
        counted = f"{article(name.singular)} {name.singular}" if name.singular and name.plural else name.usual
        kind = names.entries[name.kind].usual if name.kind >= 0 else "thing"
        return prompt.format(name=name.usual, a_name=counted, kind=kind).lower()

    return list(map(fill, names.entries))


def clip_vectors(names: Names) -> np.ndarray:
    return unit(sum(embed_groups([[text] for text in prompted(one, names)], CPU) for one in CLIP_PROMPTS))


def siglip_vectors(names: Names) -> np.ndarray:
    texts = prompted(SIGLIP_PROMPT, names)
    path = cache_folder() / "text" / f"siglip-{digest_of(repr(texts).encode())}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, _siglip(texts))
    return unit(np.load(path))


@torch.no_grad()
def _siglip(texts: list[str]) -> np.ndarray:
    precision = half_precision(CPU) or torch.float32
    tower = SiglipTextModel.from_pretrained(SIGLIP.repository, revision=SIGLIP.revision, dtype=precision)
    tokenizer = Tokenizer.from_file(str(hub_file(SIGLIP.repository, SIGLIP.revision, "tokenizer.json")))
    tokenizer.enable_padding(pad_id=SIGLIP_PAD, length=SIGLIP_TOKENS)
    work = tqdm(list(batches(tokenizer.encode_batch(texts), 16)), desc="Names", unit="batch", disable=None)
    parts = [tower(torch.tensor([text.ids for text in batch])).pooler_output for batch in work]
    return torch.cat(parts).float().numpy()
