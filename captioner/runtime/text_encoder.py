"""A text as a vector among the photos' summaries, on ONNX Runtime."""

from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from captioner.model.checkpoint import digest_of
from captioner.model.hub import hub_file
from captioner.model.pretrained import Pretrained, read_text_tower
from captioner.runtime.sessions import open_session, prepared, session_options


def graph_file(pretrained: Pretrained) -> Path:
    return Path(__file__).parent / "text_graphs" / f"{pretrained.text.name}.onnx"


class OnnxTextEncoder:
    """Downloads and prepares its weights on first use. Threads may share it."""

    def __init__(self, pretrained: Pretrained) -> None:
        tower, graph = pretrained.text, graph_file(pretrained).read_bytes()
        digest = digest_of(graph, tower.weights.sha256.encode(), tower.tokenizer.sha256.encode())
        path = prepared("text", digest, lambda: _build(pretrained, graph))
        self._session = open_session(path, session_options(threads=1))
        self._tokenizer = Tokenizer.from_str(self._session.get_modelmeta().custom_metadata_map["tokenizer"])
        self._tokenizer.enable_truncation(tower.most_tokens)
        if tower.padding is not None:
            self._tokenizer.enable_padding(pad_id=tower.padding, length=tower.most_tokens)

    def __call__(self, text: str) -> np.ndarray:
        """A unit vector (S,). Words past the tower's limit are left out."""
        tokens = np.array([self._tokenizer.encode(text).ids], np.int64)
        vector = self._session.run(None, {"tokens": tokens})[0][0]
        return vector / np.linalg.norm(vector)


def _build(pretrained: Pretrained, graph: bytes) -> bytes:
    """The tokenizer travels in the graph, so that a later start needs nothing of the hub's."""
    from captioner.runtime.graphs import with_metadata, with_weights
    from captioner.runtime.quantization import quantize_rows, quantize_table

    tokenizer, weights = (
        hub_file(pretrained.repository, pretrained.revision, file.name)
        for file in (pretrained.text.tokenizer, pretrained.text.weights)
    )
    model = with_weights(graph, read_text_tower(weights))
    quantize_table(model, "network.token_embedding.weight")
    return with_metadata(quantize_rows(model), tokenizer=tokenizer.read_text(encoding="utf-8"))
