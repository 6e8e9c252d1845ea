"""The encoder's int8 build: static activation ranges, per-channel weights, and corrected biases.

Rounding a filter shifts its mean output, and in CLIP's ResNet those shifts, not the rounding noise, do most
of the damage. Each bias takes its filter's shift off again (Nagel et al. 2019), a step that ONNX Runtime's
own quantiser lacks.
"""

from collections import defaultdict

import numpy as np
import onnx
from onnx import helper, numpy_helper

from captioner.model.checkpoint import Tensors
from captioner.runtime.graphs import rebuilt
from captioner.runtime.sessions import open_session, session_options

INTEGER_OPERATORS = {"Conv", "Relu", "Add", "AveragePool", "MaxPool"}
SMALLEST_INT8_SIDE = 64


def calibrate(model: onnx.ModelProto, photos: np.ndarray, threads: int) -> Tensors:
    """For each feature map of a float graph: its low, its high, its side, and then each channel's mean."""
    nodes = [node for node in model.graph.node if node.op_type in INTEGER_OPERATORS]
    names = {node.output[0] for node in nodes} | {node.input[0] for node in nodes}
    # A ReLU becomes the clipping of the operator before it, so there is nothing to round between the two.
    names -= {node.input[0] for node in nodes if node.op_type == "Relu"}
    watched = onnx.ModelProto()
    watched.CopyFrom(model)
    del watched.graph.output[:]
    watched.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(names))
    session = open_session(watched.SerializeToString(), session_options(threads))

    seen = defaultdict(list)
    for photo in photos:
        for name, values in zip(sorted(names), session.run(None, {"pixels": photo[None]}), strict=True):
            if values.ndim == 4:
                low, high = min(values.min(), 0), max(values.max(), 0)
                seen[name].append(np.r_[low, high, values.shape[2], values.mean((0, 2, 3))])
    # The mean of the photos' extremes clips rare outliers, which costs less than the coarser steps would.
    statistics: Tensors = {name: np.array(rows, np.float32).mean(0) for name, rows in seen.items()}
    for node in nodes:
        if (
            node.op_type == "MaxPool" and node.input[0] in statistics
        ):  # runs on bytes only if the scale is kept
            statistics[node.output[0]][:2] = statistics[node.input[0]][:2]
    return statistics


def quantize_encoder(model: onnx.ModelProto, calibration: Tensors) -> bytes:
    """The graph in quantise-dequantise form, which ONNX Runtime turns into the CPU's integer kernels."""
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes: list[onnx.NodeProto] = []
    constants: Tensors = {}

    def dequantized(name: str, values: np.ndarray, scale: np.ndarray) -> str:
        parts = {f"{name}.integers": values, f"{name}.scale": scale}
        parts[f"{name}.zero"] = np.zeros(len(scale), values.dtype)
        constants.update(parts)
        nodes.append(helper.make_node("DequantizeLinear", list(parts), [name], axis=0))
        return name

    for node in model.graph.node:
        output = node.output[0]
        if node.op_type == "AveragePool" and node.input[0] in calibration:
            _pool_by_convolution(node, calibration[node.input[0]], weights)
        if node.op_type == "Conv" and node.input[0] in calibration and node.input[1] in weights:
            statistics = calibration[node.input[0]]
            filters, *bias = (numpy_helper.to_array(weights[name]) for name in node.input[1:])
            input_scale, _ = _scale_and_zero(statistics)
            integers, scale, corrected = _round_filters(filters, sum(bias), statistics[3:], input_scale)
            node.input[1:] = [
                dequantized(f"{output}.filters", integers, scale),
                dequantized(f"{output}.bias", corrected, scale * input_scale),
            ]
        nodes.append(node)
        if output in calibration:
            mapping = [f"{output}.scale", f"{output}.zero"]
            constants.update(zip(mapping, _scale_and_zero(calibration[output]), strict=True))
            node.output[0] = f"{output}.exact"
            nodes.append(helper.make_node("QuantizeLinear", [node.output[0], *mapping], [f"{output}.bytes"]))
            nodes.append(helper.make_node("DequantizeLinear", [f"{output}.bytes", *mapping], [output]))
    return rebuilt(model, nodes, constants)


def quantize_rows(model: onnx.ModelProto) -> bytes:
    """The graph with its weight matrices in int8.

    Each row of an input is rounded on its own scale. The usual dynamic quantisation takes one scale for the
    batch, which would make a caption depend on the photos beside it.
    """
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes: list[onnx.NodeProto] = []
    constants: Tensors = {
        "int8.scale": np.array(1 / 127, np.float32),
        "int8.zero": np.array(128, np.uint8),
        "int8.tiny": np.array(1e-20, np.float32),
        "int8.axes": np.array([-1]),
    }

    def add(operator: str, *inputs: str, domain: str = "") -> str:
        nodes.append(helper.make_node(operator, inputs, [f"int8.{len(nodes)}"], domain=domain))
        return nodes[-1].output[0]

    for node in model.graph.node:
        matrix = weights.get(node.input[1]) if node.op_type in ("MatMul", "Gemm") else None
        if matrix is None or len(matrix.dims) != 2 or min(matrix.dims) < SMALLEST_INT8_SIDE:
            nodes.append(node)
            continue
        columns = numpy_helper.to_array(matrix)
        if any(attribute.name == "transB" and attribute.i for attribute in node.attribute):
            columns = columns.T
        scale = _safe_scales(columns.T) + 1e-20
        integers, scales = f"{node.output[0]}.integers", f"{node.output[0]}.scale"
        constants |= {integers: np.rint(columns / scale).astype(np.int8), scales: scale}

        peaks = add("Add", add("ReduceMax", add("Abs", node.input[0]), "int8.axes"), "int8.tiny")
        rows = add("QuantizeLinear", add("Div", node.input[0], peaks), "int8.scale", "int8.zero")
        operands = rows, integers, "int8.scale", scales, "int8.zero"
        product = add("Mul", add("MatMulIntegerToFloat", *operands, domain="com.microsoft"), peaks)
        if node.input[2:]:
            add("Add", product, node.input[2])
        nodes[-1].output[0] = node.output[0]
    return rebuilt(model, nodes, constants)


def quantize_table(model: onnx.ModelProto, name: str) -> None:
    """Turn a table whose rows are looked up into int8, each row with a scale of its own."""
    graph = model.graph
    table = next(tensor for tensor in graph.initializer if tensor.name == name)
    rows = numpy_helper.to_array(table)
    scales = np.abs(rows).max(1, keepdims=True) / 127 + 1e-20
    table.CopyFrom(numpy_helper.from_array(np.rint(rows / scales).astype(np.int8), name))
    graph.initializer.append(numpy_helper.from_array(scales, f"{name}.scales"))
    place, lookup = next((place, node) for place, node in enumerate(graph.node) if name in node.input)
    found, lookup.output[0] = lookup.output[0], f"{name}.integers"
    following = [
        helper.make_node("Cast", [f"{name}.integers"], [f"{name}.floats"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Gather", [f"{name}.scales", lookup.input[1]], [f"{name}.scale"]),
        helper.make_node("Mul", [f"{name}.floats", f"{name}.scale"], [found]),
    ]
    for node in reversed(following):
        graph.node.insert(place + 1, node)


def _pool_by_convolution(
    node: onnx.NodeProto, statistics: np.ndarray, weights: dict[str, onnx.TensorProto]
) -> None:
    """Make a pool that tiles its input a depthwise convolution, whose integer kernel is many times faster."""
    settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    window, side, channels = settings["kernel_shape"], round(statistics[2]), len(statistics[3:])
    if settings.get("strides") != window or any(settings.get("pads", ())) or np.any(side % np.array(window)):
        return
    name = f"{node.output[0]}.window"
    weights[name] = numpy_helper.from_array(np.full((channels, 1, *window), 1 / np.prod(window), np.float32))
    node.CopyFrom(
        helper.make_node("Conv", [node.input[0], name], node.output, group=channels, strides=window)
    )


def _scale_and_zero(statistics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, high = statistics[:2]
    scale = max(high - low, 1e-6) / 255
    return np.array(scale, np.float32), np.array(round(-low / scale), np.uint8)


def _safe_scales(rows: np.ndarray) -> np.ndarray:
    """For each row of weights, the finest int8 scale that cannot overflow on x86 without VNNI.

    Those CPUs add the products of two neighbouring weights in 16 bits, which hold 255 x 128. A large weight
    seldom has a large neighbour, so bounding each pair's sum costs far less than the usual 7-bit weights.
    """
    pairs = np.add.reduceat(rows, np.arange(0, rows.shape[1], 2), axis=1)
    return np.maximum(np.abs(rows).max(1), np.abs(pairs).max(1)) / 127


def _round_filters(
    filters: np.ndarray, bias: np.ndarray | int, input_means: np.ndarray, input_scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """int8 filters, a scale for each, and the int32 biases that keep each filter's mean output."""
    # A filter that is nearly zero must not get a scale so fine that its bias overflows.
    finest = np.abs(bias) / input_scale / 2**30 + 1e-12
    channels_last = filters.transpose(0, 2, 3, 1).reshape(len(filters), -1)
    scale = np.maximum(_safe_scales(channels_last), finest).astype(np.float32)
    integers = np.rint(filters / scale[:, None, None, None])
    error = (integers * scale[:, None, None, None] - filters).sum((2, 3))  # (outputs, inputs in a group)
    means = input_means.reshape(-1, filters.shape[1])  # (groups, inputs in a group)
    shift = (error * means.repeat(len(filters) // len(means), 0)).sum(1)
    return integers.astype(np.int8), scale, np.rint((bias - shift) / (scale * input_scale)).astype(np.int32)
