"""Learning from captions that have no photo.

CLIP puts a photo and its captions near each other, so its text tower can stand in for the missing photo
(Nukrai et al. 2022). A ridge regression, fitted where we have both, closes the gap between the two kinds of
embedding. Its residuals are the noise: they are what real photos hold beyond their captions.
"""

import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from tqdm import tqdm

from captioner.errors import CaptionerError
from captioner.io.files import cache_folder, write_atomically
from captioner.io.parallel import batches
from captioner.model.checkpoint import digest_of
from captioner.model.hub import hub_file
from captioner.model.pretrained import CLIP
from captioner.records.text import read_text
from captioner.training.corpus import Corpus
from captioner.training.distributed import mixed_precision
from captioner.training.ridge import ridge

Groups = Sequence[Sequence[str]]

RIDGE = 1.0
PAIRS = 5000


@dataclass(frozen=True, eq=False)
class TextSummaries:
    expected: np.ndarray
    """(groups, S): the most likely summary of each group's photo."""
    residuals: np.ndarray

    def draw(self, group: int, random: np.random.Generator) -> np.ndarray:
        return self.expected[group] + self.residuals[random.integers(len(self.residuals))]


def read_caption_groups(path: Path) -> list[list[str]]:
    """Lines of an id, a tab and a caption. Captions with the same id describe one photo."""
    groups = defaultdict(list)
    for number, line in enumerate(read_text(path).split("\n"), 1):
        photo, _, caption = line.partition("\t")
        if caption.strip():
            groups[photo.strip()].append(caption.strip())
        elif line.strip():
            raise CaptionerError(f"{path}, line {number}: expected an id, a tab and a caption")
    if not groups:
        raise CaptionerError(f"{path}: holds no captions")
    return list(groups.values())


def summaries_from_text(
    groups: Groups, corpus: Corpus, summaries: np.ndarray, device: torch.device
) -> TextSummaries:
    """Summaries for `groups`, learned from the captions and the `summaries` of the corpus's sample."""
    paired, summaries = [item.captions for item in corpus.sample[:PAIRS]], summaries[:PAIRS]
    texts, wanted = embed_groups(paired, device), embed_groups(groups, device)
    text_mean, photo_mean = texts.mean(0), summaries.mean(0)
    texts, wanted, photos = texts - text_mean, wanted - text_mean, summaries - photo_mean
    # Shrunk towards a scaled identity and not towards zero, which keeps what the pairs never show.
    identity = np.eye(texts.shape[1], dtype=np.float32)
    mapping = identity * (texts * photos).sum() / (texts * texts).sum()
    scatter = texts.T @ texts  # the shrinkage is absolute, so that few pairs move the map little
    mapping += ridge(scatter, texts.T @ (photos - texts @ mapping), RIDGE / scatter.diagonal().mean())
    return TextSummaries(wanted @ mapping + photo_mean, photos - texts @ mapping)


def embed_groups(groups: Groups, device: torch.device) -> np.ndarray:
    """The mean of each group's unit text embeddings. Cached."""
    path = cache_folder() / "text" / f"{digest_of(repr([list(group) for group in groups]).encode())}.npy"
    try:
        return np.load(path).astype(np.float32)
    except (OSError, ValueError, EOFError):
        means = _embed(groups, device).astype(np.float16)
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(content := io.BytesIO(), means)
    write_atomically(path, content.getvalue())
    return means.astype(np.float32)


@torch.no_grad()
def _embed(groups: Groups, device: torch.device) -> np.ndarray:
    from open_clip.tokenizer import SimpleTokenizer
    from open_clip.transformer import QuickGELU, TextTransformer

    tower = TextTransformer(output_dim=1024, act_layer=QuickGELU)
    file = hub_file(CLIP.repository, CLIP.revision, "open_clip_model.safetensors")
    weights = safetensors.torch.load_file(file)
    tower.load_state_dict({name: weights[name] for name in tower.state_dict()})
    tower.to(device).eval()

    tokenizer = SimpleTokenizer()
    by_length = defaultdict(list)  # equal lengths need no padding, which CLIP's 77 places would mostly be
    for index, group in enumerate(groups):
        for caption in group:
            words = tokenizer.encode(caption)[: tower.context_length - 2]
            by_length[len(words)].append((index, [tokenizer.sot_token_id, *words, tokenizer.eot_token_id]))
    means = torch.zeros(len(groups), 1024)
    work = [batch for rows in by_length.values() for batch in batches(rows, 64)]
    with mixed_precision(device):
        for batch in tqdm(work, desc="Captions without photos", unit="batch", disable=None):
            owners, tokens = (torch.tensor(column) for column in zip(*batch, strict=True))
            means.index_add_(0, owners, torch.nn.functional.normalize(tower(tokens.to(device)).float()).cpu())
    return (means / torch.tensor([[len(group)] for group in groups])).numpy()
