import json
from dataclasses import replace

import numpy as np
import pytest
from fake_captioner import make_caption
from library_helpers import photos

from captioner import Options


@pytest.mark.parametrize("n_best", [1, 3])
def test_a_captions_record_is_the_commands_line(caption, model, n_best):
    photos("a.jpg")
    line = caption(f"a.jpg --format jsonl --n-best {n_best}").out
    record = model.caption("a.jpg", Options(n_best=n_best)).to_record("a.jpg")
    assert json.dumps(record, ensure_ascii=False) + "\n" == line


def test_numpys_types_do_not_reach_the_record():
    caption = replace(make_caption("A dog."), confidence=np.float32(0.123456), unsure=np.False_)
    assert json.dumps(caption.to_record()) == '{"text": "A dog.", "confidence": 0.1235, "unsure": false}'


def test_keywords_attention_and_an_empty_list_of_alternatives_can_be_asked_for():
    caption = make_caption("A dog.", keywords=["dog", "animal"])
    record = json.loads(json.dumps(caption.to_record(keywords=True, attention=True, alternatives=True)))
    assert record == caption.to_record() | {
        "alternatives": [],
        "keywords": ["dog", "animal"],
        "words": ["A", "dog"],
        "attention": [[[0.25, 0.25], [0.25, 0.25]]] * 2,
    }
    assert replace(caption, attention=None).to_record(attention=True)["attention"] is None
