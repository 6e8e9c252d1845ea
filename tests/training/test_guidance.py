from pathlib import Path

import numpy as np
import torch

from captioner.model.vocabulary import Vocabulary
from captioner.training.confidence import fit_agreement
from captioner.training.corpus import make_items
from captioner.training.guidance import Guide


def test_attention_is_pulled_to_the_cell_that_holds_the_word_s_object():
    texts = ["A dog.", "A cat."] * 50
    vocabulary = Vocabulary().extended(texts, 1)
    items = make_items([(Path(), [text]) for text in texts], vocabulary)
    guide = Guide(items, np.tile(np.eye(2, dtype=np.float32), (50, 1)), vocabulary)
    cells = torch.tensor([[[0.0, 0.0], [0.0, 1.0], [1.0, 0.0]]])  # nothing, a cat, a dog

    def losses(word):
        words = torch.tensor([[vocabulary.encode([word]).tokens]])
        return [guide(attention.view(1, 1, 1, 3), cells, words).item() for attention in torch.eye(3)]

    assert (np.argmin(losses("cat")), np.argmin(losses("dog"))) == (1, 2)
    assert losses("a") == [0, 0, 0]


def test_agreement_is_predicted_higher_for_photos_that_people_describe_alike():
    captions = [[f"a thing{n} here", f"a thing{n if n % 2 else -n} here"] for n in range(1, 1201)]
    summaries = np.array([[n % 2, 1] for n in range(1, 1201)], np.float32)
    fitted = fit_agreement(summaries, captions)
    alike, unlike = summaries[:2] @ fitted["agreement_weight"] + fitted["agreement_bias"]
    assert alike > 0 > unlike
