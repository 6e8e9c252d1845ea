"""Teaching a decoder not to say a word again (after Welleck et al. 2020)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from captioner.model.vocabulary import PAD

MARGIN = 2.0


def earlier_words(tokens: Tensor, references: Sequence[np.ndarray], may_repeat: Tensor) -> Tensor:
    """For each place of tokens (B, K, T), the tokens up to it that should not come next (B, K, T, T), or PAD.

    `may_repeat` marks such words as "a". So may a token that one of the photo's references repeats.
    """
    allowed = may_repeat.repeat(len(tokens), 1)
    for own, captions in zip(allowed, references, strict=True):
        ordered = np.sort(captions, 1)
        own[ordered[:, 1:][ordered[:, 1:] == ordered[:, :-1]].tolist()] = True
    said = tokens.masked_fill(allowed.gather(1, tokens.flatten(1)).view_as(tokens), PAD)
    return said[:, :, None].expand(-1, -1, tokens.shape[2], -1).tril()


def repetition_loss(logits: Tensor, earlier: Sequence[Tensor]) -> Tensor:
    """For logits (places, V), and the rows of `earlier_words` for those places."""
    longest = max(part.shape[1] for part in earlier)
    said = torch.cat([functional.pad(part, (0, longest - part.shape[1])) for part in earlier])
    lead = logits.gather(1, said).float() - logits.detach().amax(1, keepdim=True)
    return (functional.relu(lead + MARGIN) * (said != PAD)).sum()
