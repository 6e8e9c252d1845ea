"""Taking the weights out of an ONNX graph, and binding them to it again by name."""

import tempfile
from collections.abc import Collection
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from captioner.model.checkpoint import Tensors
from captioner.runtime.sessions import open_session, session_options


def without_weights(model: onnx.ModelProto, names: Collection[str]) -> bytes:
    """The graph with the named initializers turned into inputs."""
    graph = model.graph
    for tensor in [tensor for tensor in graph.initializer if tensor.name in names]:
        graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        graph.initializer.remove(tensor)
    return model.SerializeToString()


def with_weights(graph: bytes, weights: Tensors) -> onnx.ModelProto:
    """A graph that can run, with constants and batch normalisation folded. Uses up `weights`."""
    model = onnx.load_from_string(graph)
    for given in [given for given in model.graph.input if given.name in weights]:
        kind = given.type.tensor_type
        tensor = weights.pop(given.name).astype(helper.tensor_dtype_to_np_dtype(kind.elem_type), copy=False)
        if list(tensor.shape) != [axis.dim_value for axis in kind.shape.dim]:
            raise ValueError(f"{given.name} has the shape {tensor.shape}")
        model.graph.initializer.append(numpy_helper.from_array(tensor, given.name))
        model.graph.input.remove(given)
    if unbound := [given.name for given in model.graph.input if "." in given.name]:
        raise ValueError(f"{unbound[0]} is missing")

    with tempfile.TemporaryDirectory() as scratch:
        # Through files, so that one copy of the weights is in memory at a time.
        bound, folded = Path(scratch, "bound.onnx"), Path(scratch, "folded.onnx")
        onnx.save(model, bound, save_as_external_data=True)
        del model
        options = session_options(threads=1)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folded)
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "folded")
        open_session(bound, options)
        return onnx.load(folded)


def rebuilt(model: onnx.ModelProto, nodes: list[onnx.NodeProto], constants: dict[str, np.ndarray]) -> bytes:
    """`model` with other nodes, the new constants, and only those old constants that are still used."""
    used = {name for node in nodes for name in node.input}
    graph = helper.make_graph(nodes, model.graph.name, model.graph.input, model.graph.output)
    result = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    result.graph.initializer.extend(tensor for tensor in model.graph.initializer if tensor.name in used)
    result.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    return result.SerializeToString()
