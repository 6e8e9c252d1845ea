"""The decoder that a run starts with."""

import numpy as np

from captioner.model.checkpoint import Checkpoint, StoredEncoder, Tensors
from captioner.model.config import DecoderConfig
from captioner.networks import build_decoder, load_weights
from captioner.networks.decoder import Decoder
from captioner.training.corpus import Corpus
from captioner.training.names import SCORER, NameTable, likenesses, twins

READS_THE_ENCODER = ("cell_", "summary_", "names.vector_input")
ONE_ROW_A_WORD = ("embedding.weight", "word_bias", "word_output.weight")


def initial_decoder(
    config: DecoderConfig,
    encoder: StoredEncoder,
    corpus: Corpus,
    table: NameTable,
    initial: Checkpoint | None,
) -> Decoder:
    decoder = build_decoder(config, encoder.config, len(corpus.vocabulary), len(table.names))
    fresh = {name: tensor.numpy() for name, tensor in decoder.state_dict().items()}
    weights = _inherited(initial, encoder, fresh) if initial else {}
    if table.names:
        if not initial or initial.names != table.names:
            captions = (text for item in corpus.items for text in item.captions)
            weights |= likenesses(table.names, corpus.vocabulary, captions)
        weights |= {SCORER + name: tensor for name, tensor in table.scorer.items()}
        weights["names.twins"] = twins(table.names, corpus.vocabulary)
    load_weights(decoder, fresh | weights)
    return decoder


def _inherited(initial: Checkpoint, encoder: StoredEncoder, fresh: Tensors) -> Tensors:
    unfit = () if encoder is initial.encoder else READS_THE_ENCODER
    weights = {
        name: tensor.astype(fresh[name].dtype)
        for name, tensor in initial.weights.items()
        if name in fresh and not name.startswith(unfit)
    }
    for name in fresh.keys() & ONE_ROW_A_WORD:  # a new word starts near the average old one
        new = fresh[name][len(initial.vocabulary) :] + weights[name].mean(0)
        weights[name] = np.concatenate([weights[name], new])
    return weights
