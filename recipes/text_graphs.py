"""Export the text encoders' graphs, which hold no weights, into captioner/runtime/text_graphs/.

python -m recipes.text_graphs
"""

import onnx
import torch
from onnxscript.optimizer import optimize

from captioner.model.pretrained import PRETRAINED
from captioner.networks.text_encoder import TextEncoder
from captioner.runtime.text_encoder import graph_file
from captioner.training.export import export_graph

for pretrained in PRETRAINED:
    tower = pretrained.text
    example = torch.zeros(1, tower.most_tokens, dtype=torch.int64)
    axes = {1: torch.export.Dim("length", max=tower.most_tokens)} if tower.padding is None else {}
    graph = export_graph(TextEncoder(pretrained), (example,), (axes,), ["tokens"], ["vector"])
    # Weights that are split through a sequence would not be folded, and so would stay in float32.
    model = optimize(onnx.load_from_string(graph))
    del model.graph.value_info[:]
    onnx.save(model, graph_file(pretrained))
