"""The only definition of each network."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn

from captioner.model.config import DecoderConfig, EncoderConfig
from captioner.networks.decoder import Decoder
from captioner.networks.published import PublishedDecoder
from captioner.networks.recurrent import RecurrentDecoder
from captioner.networks.transformer import TransformerDecoder


def build_decoder(config: DecoderConfig, encoder: EncoderConfig, words: int, names: int = 0) -> Decoder:
    if config.as_published:
        return PublishedDecoder(config, encoder, words)
    kind = TransformerDecoder if config.kind == "transformer" else RecurrentDecoder
    return kind(config, encoder, words, names)


def load_weights(module: nn.Module, weights: Mapping[str, np.ndarray], strict: bool = True) -> None:
    module.load_state_dict({name: torch.tensor(value) for name, value in weights.items()}, strict=strict)
