"""Taking the weights out of an ONNX graph, and binding them to it again by name."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
import onnxruntime
from filelock import FileLock
from onnx import helper, numpy_helper
from onnx.external_data_helper import set_external_data

from captioner.io.files import cache_folder, require_room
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
    # Through files, so that one copy of the weights is in memory at a time.
    with _scratch_folder(3 * sum(4 * tensor.size for tensor in weights.values())) as scratch:
        bound, folded = scratch / "bound.onnx", scratch / "folded.onnx"
        with (scratch / "weights").open("wb") as file:
            for given in [given for given in model.graph.input if given.name in weights]:
                model.graph.initializer.append(_stored(given, weights.pop(given.name), model.graph, file))
                model.graph.input.remove(given)
        if unbound := [given.name for given in model.graph.input if "." in given.name]:
            raise ValueError(f"{unbound[0]} is missing")
        onnx.save(model, bound)
        options = session_options(threads=1)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folded)
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "folded")
        open_session(bound, options)
        return onnx.load(folded)


def _stored(
    given: onnx.ValueInfoProto, tensor: np.ndarray, graph: onnx.GraphProto, file: BinaryIO
) -> onnx.TensorProto:
    """The initializer for an input, with its values appended to `file`."""
    kind = given.type.tensor_type
    if list(tensor.shape) != [axis.dim_value for axis in kind.shape.dim]:
        raise ValueError(f"{given.name} has the shape {tensor.shape}")
    users = [node for node in graph.node if given.name in node.input]
    if len(users) == 1 and users[0].op_type == "Transpose":  # folding this would hold it twice
        tensor = tensor.transpose(users[0].attribute[0].ints)
        users[0].CopyFrom(helper.make_node("Identity", users[0].input, users[0].output))
    tensor = tensor.astype(helper.tensor_dtype_to_np_dtype(kind.elem_type), copy=False)
    stored = numpy_helper.from_array(tensor, given.name)
    set_external_data(stored, Path(file.name).name, file.tell(), file.write(stored.raw_data))
    stored.ClearField("raw_data")
    return stored


@contextmanager
def _scratch_folder(needed: int) -> Iterator[Path]:
    """Always the same folder in our cache, so that what a killed process left is cleared by the next."""
    folder = cache_folder() / "scratch"
    with FileLock(folder.with_suffix(".lock")):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            require_room(folder, needed, "preparing the model")
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def rebuilt(model: onnx.ModelProto, nodes: list[onnx.NodeProto], constants: dict[str, np.ndarray]) -> bytes:
    """`model` with other nodes, the new constants, and only those old constants that are still used."""
    used = {name for node in nodes for name in node.input}
    graph = helper.make_graph(nodes, model.graph.name, model.graph.input, model.graph.output)
    result = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    result.graph.initializer.extend(tensor for tensor in model.graph.initializer if tensor.name in used)
    result.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    return result.SerializeToString()


def with_whole_planes(graph: bytes, size: int) -> bytes:
    """An encoder's graph with its pixels' mean and deviation repeated for every pixel.

    The result is the same, but ONNX Runtime would go through the pixels three values at a time.
    """
    model = onnx.load_from_string(graph)
    for tensor in model.graph.initializer:
        if tensor.name in ("pixel_mean", "pixel_deviation"):
            planes = np.broadcast_to(numpy_helper.to_array(tensor), (3, size, size))
            tensor.CopyFrom(numpy_helper.from_array(planes, tensor.name))
    return model.SerializeToString()


def with_metadata(graph: bytes, **texts: str) -> bytes:
    model = onnx.load_from_string(graph)
    helper.set_model_props(model, texts)
    return model.SerializeToString()
