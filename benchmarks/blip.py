"""BLIP at its best on a CPU: int8 on ONNX Runtime, with fused attention and a key-value cache.

The graphs are written from a transformers model's weights. An exported graph would leave attention unfused
and project the photo's keys and values again at each word, which would flatter us.
"""

import threading
from collections.abc import Iterator
from functools import cache
from math import prod

import numpy as np
import torch
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper
from transformers import BlipConfig, BlipForConditionalGeneration

from captioner.runtime.sessions import open_session, session_options

FUSED = {"BiasGelu", "DynamicQuantizeMatMul", "MultiHeadAttention"}


class Graph:
    """Each method adds operators, and returns the name of their result."""

    def __init__(self, int8: bool) -> None:
        self._int8, self._nodes, self._constants = int8, [], []

    def add(self, operator: str, *inputs: str | torch.Tensor, outputs: int = 1, **settings: object) -> str:
        """Further outputs have the first one's name, with ".1" and ".2" after it."""
        name = f"node{len(self._nodes)}"
        given = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        results = [name, *(f"{name}.{number}" for number in range(1, outputs))]
        domain = "com.microsoft" if operator in FUSED else ""
        self._nodes.append(helper.make_node(operator, given, results, domain=domain, **settings))
        return name

    def _constant(self, tensor: torch.Tensor) -> str:
        self._constants.append(numpy_helper.from_array(tensor.detach().numpy(), f"c{len(self._constants)}"))
        return self._constants[-1].name

    def product(self, rows: str, weight: torch.Tensor, bias: torch.Tensor | None = None) -> str:
        """The usual dynamic quantisation, which is cheaper than ours: one scale for all of `rows`."""
        if not self._int8:
            product = self.add("MatMul", rows, weight.T)
            return product if bias is None else self.add("Add", product, bias)
        scale = weight.abs().amax(1) / 127
        integers = (weight.T / scale).round().to(torch.int8)
        return self.add("DynamicQuantizeMatMul", rows, integers, scale, "", "" if bias is None else bias)

    def linear(self, rows: str, layer: torch.nn.Linear) -> str:
        return self.product(rows, layer.weight, layer.bias)

    def gelu(self, rows: str, layer: torch.nn.Linear) -> str:
        return self.add("BiasGelu", self.product(rows, layer.weight), layer.bias)

    def norm(self, rows: str, layer: torch.nn.LayerNorm) -> str:
        return self.add("LayerNormalization", rows, layer.weight, layer.bias, epsilon=layer.eps)

    def session(self, inputs: dict[str, tuple[int, int]], outputs: list[str]):
        """`inputs` gives each name's element type and rank. It runs on one thread."""
        given = [
            helper.make_tensor_value_info(name, kind, [None] * rank) for name, (kind, rank) in inputs.items()
        ]
        results = [ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self._nodes, "blip", given, results, self._constants)
        versions = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=versions, ir_version=10)
        return open_session(model.SerializeToString(), session_options(threads=1))


def encoder_session(model: BlipForConditionalGeneration, int8: bool):
    """One photo's patches -> the keys and values of each decoder layer, (1, heads, tokens, width)."""
    graph, vision, text = Graph(int8), model.vision_model, model.config.text_config
    patch = vision.embeddings.patch_embedding
    rows = graph.product("patches", patch.weight.flatten(1), patch.bias)
    rows = graph.add("Concat", vision.embeddings.class_embedding, rows, axis=1)
    rows = graph.add("Add", rows, vision.embeddings.position_embedding)
    for layer in vision.encoder.layers:
        attention = layer.self_attn
        packed = graph.linear(graph.norm(rows, layer.layer_norm1), attention.qkv)
        query = graph.add("Split", packed, outputs=3, axis=-1, num_outputs=3)
        mixed = graph.add(
            "MultiHeadAttention", query, f"{query}.1", f"{query}.2", num_heads=attention.num_heads
        )
        rows = graph.add("Add", rows, graph.linear(mixed, attention.projection))
        wide = graph.gelu(graph.norm(rows, layer.layer_norm2), layer.mlp.fc1)
        rows = graph.add("Add", rows, graph.linear(wide, layer.mlp.fc2))
    rows, memory = graph.norm(rows, vision.post_layernorm), []
    for layer in model.text_decoder.bert.encoder.layer:
        for projection in (layer.crossattention.self.key, layer.crossattention.self.value):
            shape = torch.tensor([0, 0, text.num_attention_heads, -1])
            heads = graph.add("Reshape", graph.linear(rows, projection), shape)
            memory.append(graph.add("Transpose", heads, perm=[0, 2, 1, 3]))
    return graph.session({"patches": (TensorProto.FLOAT, 3)}, memory)


def step_session(model: BlipForConditionalGeneration, int8: bool):
    """Tokens (B, 1), their position, the photos' memory and the cache -> logits and the longer cache."""
    graph, bert, heads = Graph(int8), model.text_decoder.bert, model.config.text_config.num_attention_heads

    def residual(rows: str, change: str, output: torch.nn.Module) -> str:
        return graph.norm(graph.add("Add", rows, graph.linear(change, output.dense)), output.LayerNorm)

    words = graph.add("Gather", bert.embeddings.word_embeddings.weight, "tokens")
    place = graph.add("Gather", bert.embeddings.position_embeddings.weight, "position")
    rows = graph.norm(graph.add("Add", words, place), bert.embeddings.LayerNorm)
    memory, past, present = [], [], []
    for number, layer in enumerate(bert.encoder.layer):
        memory += f"keys{number}", f"values{number}"
        past += f"past_keys{number}", f"past_values{number}"
        own, cross = layer.attention, layer.crossattention
        projected = (graph.linear(rows, each) for each in (own.self.query, own.self.key, own.self.value))
        mixed = graph.add(
            "MultiHeadAttention", *projected, "", "", "", *past[-2:], outputs=3, num_heads=heads
        )
        present += f"{mixed}.1", f"{mixed}.2"
        rows = residual(rows, mixed, own.output)
        seen = graph.add(
            "MultiHeadAttention", graph.linear(rows, cross.self.query), *memory[-2:], num_heads=heads
        )
        rows = residual(rows, seen, cross.output)
        rows = residual(rows, graph.gelu(rows, layer.intermediate.dense), layer.output)
    head = model.text_decoder.cls.predictions
    logits = graph.linear(
        graph.norm(graph.gelu(rows, head.transform.dense), head.transform.LayerNorm), head.decoder
    )
    inputs = {"tokens": (TensorProto.INT64, 2), "position": (TensorProto.INT64, 1)}
    return graph.session(inputs | dict.fromkeys(memory + past, (TensorProto.FLOAT, 4)), [logits, *present])


class OnnxBlip:
    """Call it from a thread for each core, as our own models are run."""

    def __init__(self, model: BlipForConditionalGeneration, int8: bool = True) -> None:
        self._encoder, self._step = encoder_session(model, int8), step_session(model, int8)
        self._names = [given.name for given in self._step.get_inputs()]
        self._patch, self._text = model.config.vision_config.patch_size, model.config.text_config
        # A photo's keys and values take 42 MB, so each thread writes them in place and reuses its pages.
        self._buffer = cache(lambda thread, size: np.empty(size, np.float32))

    def greedy(self, pixels: np.ndarray, length: int) -> Iterator[np.ndarray]:
        """Normalised pixels (B, 3, side, side) -> the logits (B, vocabulary) of each of `length` steps."""
        count, cells = len(pixels), pixels.shape[2] // self._patch
        tiles = pixels.reshape(count, 3, cells, self._patch, cells, self._patch).transpose(0, 2, 4, 1, 3, 5)
        text = self._text
        shape = 2 * text.num_hidden_layers, count, text.num_attention_heads, cells**2 + 1, -1
        memory = self._buffer(threading.get_ident(), prod(shape[:2]) * shape[3] * text.hidden_size).reshape(
            shape
        )
        # A lone photo's floats stay in the core's cache.
        for row, patches in enumerate(tiles.reshape(count, 1, cells**2, -1)):
            binding = self._encoder.io_binding()
            binding.bind_cpu_input("patches", patches)
            for output, part in zip(self._encoder.get_outputs(), memory[:, row, None], strict=True):
                binding.bind_output(output.name, "cpu", 0, part.dtype, part.shape, part.ctypes.data)
            self._encoder.run_with_iobinding(binding)
        tokens, past = np.full((count, 1), text.bos_token_id), [part[:, :, :0] for part in memory]
        for position in range(length):
            inputs = zip(self._names, (tokens, np.array([position]), *memory, *past), strict=True)
            logits, *past = self._step.run(None, dict(inputs))
            tokens = logits.argmax(-1)
            yield logits[:, 0]


def blip_base() -> BlipForConditionalGeneration:
    """With random weights. The encoder's default ones are so small that products underflow, which is slow."""
    config = BlipConfig(text_config={"num_attention_heads": 12}, vision_config={"initializer_range": 0.02})
    return BlipForConditionalGeneration(config).eval()


def check() -> None:
    """Stop unless these graphs, in float32, give the logits of transformers on a small random model."""
    torch.manual_seed(0)
    size = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
    model = BlipForConditionalGeneration(
        BlipConfig(text_config=size, vision_config=size | {"image_size": 48})
    )
    for weight in model.eval().parameters():
        torch.nn.init.normal_(weight, std=0.5)
    pixels = torch.randn(2, 3, 48, 48)
    theirs = model.generate(pixels, max_new_tokens=4, output_logits=True, return_dict_in_generate=True).logits
    ours = list(OnnxBlip(model, int8=False).greedy(pixels.numpy(), 4))
    np.testing.assert_allclose(np.stack(ours), torch.stack(theirs).numpy(), atol=1e-3)
