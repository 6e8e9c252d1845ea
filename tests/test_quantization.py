import numpy as np
import onnx
import onnx.parser
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import numpy_helper

from captioner.model.checkpoint import load_checkpoint
from captioner.runtime.graphs import with_weights
from captioner.runtime.quantization import quantize_encoder, quantize_rows
from captioner.runtime.sessions import open_session, session_options


def largest_pair(rows):
    """Of neighbouring weights. Times 255, it must fit in the 16 bits that x86 without VNNI adds it in."""
    rows = np.pad(rows.astype(int), ((0, 0), (0, rows.shape[1] % 2)))
    return np.abs(rows[:, ::2] + rows[:, 1::2]).max()


def integer_weights(graph):
    tensors = onnx.load_from_string(graph).graph.initializer
    return [numpy_helper.to_array(tensor) for tensor in tensors if tensor.name.endswith(".integers")]


@given(st.integers(64, 99), st.sampled_from([-3.0, 0.0, 3.0]), st.integers(0, 999))
def test_a_rounded_matrix_cannot_overflow_on_any_cpu(depth, mean, seed):
    matrix = np.random.default_rng(seed).normal(mean, 1, (depth, 64)).astype(np.float32)
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 20]> product (float[4, {depth}] rows) '
        "=> (float[4, 64] result) { result = MatMul(rows, matrix) }"
    )
    model.graph.initializer.append(numpy_helper.from_array(matrix, "matrix"))
    graph, rows = quantize_rows(model), np.ones((4, depth), np.float32)
    (integers,) = integer_weights(graph)
    assert 126 <= largest_pair(integers.T) <= 128
    (result,) = open_session(graph, session_options(1)).run(None, {"rows": rows})
    assert result == pytest.approx(rows @ matrix, abs=1)


def test_the_encoder_s_fast_kernels_equal_those_that_cannot_overflow():
    stored = load_checkpoint("transformer").encoder
    graph = quantize_encoder(with_weights(stored.graph, dict(stored.all_weights())), stored.calibration)
    filters = [weights.transpose(0, 2, 3, 1) for weights in integer_weights(graph) if weights.ndim == 4]
    assert max(largest_pair(weights.reshape(len(weights), -1)) for weights in filters) <= 128

    exact = session_options(1)
    exact.add_session_config_entry("session.x64quantprecision", "1")
    pixels = {"pixels": 255 * np.random.default_rng(0).integers(0, 2, (1, 224, 224, 3), np.uint8)}
    fast, slow = (
        open_session(graph, options).run(None, pixels)[0] for options in (session_options(1), exact)
    )
    np.testing.assert_array_equal(fast, slow)
