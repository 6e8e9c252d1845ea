import pytest
import torch
from open_clip.tokenizer import SimpleTokenizer

from captioner.model.hub import hub_file
from captioner.model.pretrained import CLIP, SIGLIP, read_text_tower
from captioner.networks import load_weights
from captioner.networks.text_encoder import TextEncoder
from captioner.runtime.text_encoder import OnnxTextEncoder

TEXTS = ["fox", "Two dogs, a café and 12 RED umbrellas.", "a very long query " * 40]


def cosines(pretrained, reference):
    encode = OnnxTextEncoder(pretrained)
    with torch.no_grad():
        return [float(torch.cosine_similarity(reference(text), torch.tensor(encode(text)))) for text in TEXTS]


def test_clip_s_graph_and_tokens_are_those_of_the_network_and_of_open_clip():
    network, tokenize = TextEncoder(CLIP), SimpleTokenizer()
    load_weights(network, read_text_tower(hub_file(CLIP.repository, CLIP.revision, CLIP.text.weights.name)))
    assert min(cosines(CLIP, lambda text: network(tokenize(text)))) > 0.98


def test_siglip_s_graph_is_that_of_transformers():
    transformers = pytest.importorskip("transformers")
    network = transformers.SiglipTextModel.from_pretrained(SIGLIP.repository, revision=SIGLIP.revision)
    file = hub_file(SIGLIP.repository, SIGLIP.revision, "tokenizer.json")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(file), pad_token="</s>")

    def reference(text):
        tokens = tokenizer(text, padding="max_length", truncation=True, max_length=64, return_tensors="pt")
        return network(tokens.input_ids).pooler_output

    assert min(cosines(SIGLIP, reference)) > 0.98
