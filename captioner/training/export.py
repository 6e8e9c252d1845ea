"""PyTorch modules to ONNX graphs that hold no weights."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import onnx_ir
import torch
from onnx_ir.passes import common as passes
from torch import nn

from captioner.models.encoder import Encoder
from captioner.runtime.graphs import without_weights


def export_encoder(encoder: Encoder, size: int) -> bytes:
    pixels = torch.zeros(2, size, size, 3, dtype=torch.uint8)
    return _export(encoder, (pixels,), ({0: "photos"},), ["pixels"], ["cells", "summary"])


def _export(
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
