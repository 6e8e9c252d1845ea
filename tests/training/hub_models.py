"""Tiny models in the layout of the Hugging Face hub. Each fixture is a name that `load` takes."""

import pytest
import torch

transformers = pytest.importorskip("transformers")

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "red", "dog", "cat", "on", "grass"]
SIZE = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = SIZE | {"image_size": 32, "patch_size": 16, "initializer_range": 0.2}


def tokenizer():
    numbers = {word: number for number, word in enumerate(WORDS)}
    return transformers.BertTokenizer(numbers, model_input_names=["input_ids", "attention_mask"])


def saved(tmp_path_factory, *parts):
    folder = tmp_path_factory.mktemp("hub")
    for part in parts:
        part.save_pretrained(folder)
    return f"hf:{folder}"


@pytest.fixture(scope="session")
def blip(tmp_path_factory):
    """Taught for a moment to say "a red dog", so that it knows how to stop."""
    torch.manual_seed(0)
    text = SIZE | {"vocab_size": len(WORDS), "bos_token_id": 2, "sep_token_id": 3, "initializer_range": 0.2}
    config = transformers.BlipConfig(text_config=text, vision_config=VISION)
    model, tokens = transformers.BlipForConditionalGeneration(config), torch.tensor([[2, 5, 6, 7, 3]] * 4)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(30):
        optimizer.zero_grad()
        model(pixel_values=torch.randn(4, 3, 32, 32), input_ids=tokens, labels=tokens).loss.backward()
        optimizer.step()
    pictures = transformers.BlipImageProcessor(size={"height": 32, "width": 32})
    return saved(tmp_path_factory, model, transformers.BlipProcessor(pictures, tokenizer()))


@pytest.fixture(scope="session")
def chat(tmp_path_factory):
    """SmolVLM's architecture with random weights. It may write only words, so it never stops."""
    torch.manual_seed(0)
    side = {"longest_edge": 32}
    processor = transformers.Idefics3Processor(
        transformers.Idefics3ImageProcessor(size={"longest_edge": 64}, max_image_size=side),
        tokenizer(),
        image_seq_len=1,
        chat_template="{% for part in messages[0].content %}{{ part.text or '<image>' }} {% endfor %}",
    )
    count = len(processor.tokenizer)
    text = SIZE | {"model_type": "llama", "vocab_size": count, "pad_token_id": 0, "initializer_range": 1.0}
    config = transformers.Idefics3Config(
        text_config=text | {"max_position_embeddings": 160},
        vision_config=VISION,
        image_token_id=processor.image_token_id,
        pad_token_id=0,
    )
    model = transformers.Idefics3ForConditionalGeneration(config)
    model.generation_config.suppress_tokens = [*range(5), *range(len(WORDS), count)]
    return saved(tmp_path_factory, model, processor)
