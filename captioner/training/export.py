"""PyTorch modules to ONNX graphs that hold no weights."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir
import torch
from onnx_ir.passes import common as passes
from torch import Tensor, nn

from captioner.model.config import DecoderConfig, EncoderConfig
from captioner.networks import build_decoder
from captioner.networks.decoder import Decoder, Tensors
from captioner.networks.encoder import Encoder
from captioner.runtime.graphs import without_weights


def export_encoder(encoder: Encoder, size: int) -> bytes:
    pixels = torch.zeros(2, size, size, 3, dtype=torch.uint8)
    return export_graph(encoder, (pixels,), ({0: "photos"},), ["pixels"], ["cells", "summary"])


class _Start(nn.Module):
    def __init__(self, decoder: Decoder) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, cells: Tensor, summary: Tensor) -> Tensors:
        return tuple(part for group in self.decoder.start(cells, summary) for part in group)


class _Step(_Start):
    def forward(self, tokens: Tensor, memory: Tensors, state: Tensors) -> Tensors:  # type: ignore[override]
        logits, attention, following = self.decoder(tokens, memory, state)
        return logits, attention, *following


def export_decoder(
    config: DecoderConfig, encoder: EncoderConfig, words: int, names: int = 0
) -> tuple[bytes, bytes]:
    """The graphs of `start`, and of `forward` for one new token."""
    decoder = build_decoder(config, encoder, words, names)
    cells = torch.zeros(2, encoder.rows * encoder.columns, encoder.channels)
    summary, tokens = torch.zeros(2, encoder.summary_width), torch.zeros(2, 3, 1, dtype=torch.int64)
    with torch.no_grad():
        memory, first, ranking = decoder.eval().start(cells, summary)
        tiled = tuple(part.repeat_interleave(3, 1) for part in first)
        # An example's axes must not have size 1, and the axes that a step lengthens are the cache's.
        state = tuple(part.contiguous() for part in decoder(tokens.repeat(1, 1, 4), memory, tiled)[2])
    photos, hypotheses, past = (torch.export.Dim(name) for name in ("photos", "hypotheses", "past"))
    state_axes = tuple(
        {0: photos, 1: hypotheses}
        | dict.fromkeys(np.flatnonzero(np.greater(now.shape, then.shape)).tolist(), past)
        for now, then in zip(state, tiled, strict=True)
    )
    memory_names = [f"memory_{index}" for index in range(len(memory))]
    state_names = [f"state_{index}" for index in range(len(state))]
    start = export_graph(
        _Start(decoder),
        (cells, summary),
        ({0: photos},) * 2,
        ["cells", "summary"],
        [*memory_names, *state_names, *(f"ranking_{index}" for index in range(len(ranking)))],
    )
    step = export_graph(
        _Step(decoder),
        (tokens, tuple(part.contiguous() for part in memory), state),
        ({0: photos, 1: hypotheses}, ({0: photos},) * len(memory), state_axes),
        ["tokens", *memory_names, *state_names],
        ["logits", "attention", *(f"next_{name}" for name in state_names)],
    )
    return start, step


def export_graph(
    module: nn.Module, example: tuple[Any, ...], axes: Any, inputs: Sequence[str], outputs: Sequence[str]
) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # Optimising would merge and rename the weights, which are bound by name.
        program = torch.onnx.export(
            module.eval(),
            example,
            dynamic_shapes=axes,
            input_names=inputs,
            output_names=outputs,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model = program.model
    for node in model.graph:
        # The exporter computes a missing bias at run time, which keeps batch normalisation from being folded.
        if node.op_type == "Conv" and node.inputs[2:] and node.inputs[2] and node.inputs[2].producer():
            node.replace_input_with(2, None)
    passes.RemoveUnusedNodesPass()(model)
    passes.ClearMetadataAndDocStringPass()(model)  # stack traces, with this machine's paths in them
    proto = onnx_ir.to_proto(model)
    del proto.graph.value_info[:]
    return without_weights(proto, module.state_dict().keys())
