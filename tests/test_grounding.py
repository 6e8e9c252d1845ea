import json

import numpy as np
import pytest

from captioner.datasets.boxes import Box, read_boxes
from captioner.errors import CaptionerError
from captioner.evaluation.grounding import chair, pointing
from captioner.evaluation.objects import ObjectNames
from captioner.results import Caption


@pytest.mark.parametrize(
    ("sentence", "categories"),
    [
        ("two women with puppies and knives", ["person", "dog", "knife"]),
        ("a teddy bear eats hot dogs", ["teddy bear", "hot dog"]),
        ("a baby elephant and a baby", ["elephant", "person"]),
        ("an orange cat next to an orange", ["cat", "orange"]),
        ("a passenger train on train tracks", ["train"]),
        ("buses at a bus stop", ["bus"]),
        ("two lamps", ["lamp"]),
        ("", []),
    ],
)
def test_words_name_categories(sentence, categories):
    assert [mention.category for mention in ObjectNames(["lamp"]).mentions(sentence.split())] == categories


def test_chair_counts_objects_that_neither_a_box_nor_a_reference_has():
    dog = [Box("dog", 0, 0, 1, 1)]
    candidates = ["A puppy on a sofa.", "A dog with a frisbee.", "A cat.", "A field."]
    scores = chair(candidates, [["A couch."], ["A dog."], ["A dog."], ["Grass."]], [dog, dog, None, []])
    assert scores == pytest.approx({"images": 3, "CHAIRs": 1 / 3, "CHAIRi": 1 / 4})


def test_pointing_asks_whether_the_peak_is_in_a_box_of_the_named_category():
    words = ["a", "Man's", "dog", "and", "cat"]
    attention = np.zeros((5, 2, 4))
    attention[:, 0, 3] = 1  # the top right cell, whose centre is at 0.875 across and 0.25 down
    caption = Caption("", words, [1.0] * 5, 1.0, False, attention, np.zeros(2))
    boxes = [
        Box("person", 0, 0, 0.1, 0.1),
        Box("person", 0.85, 0.2, 0.9, 0.3),
        Box("dog", 0.2, 0.4, 0.6, 0.9),
    ]
    assert pointing([caption, caption], [boxes, None]) == {"words": 2, "pointing": 0.5, "centre": 0.5}
    assert pointing([caption], [boxes[:2]]) == {"words": 1, "pointing": 1, "centre": 0}


def test_instances_become_fractions_of_the_frame(tmp_path):
    instances = {
        "images": [{"id": 7, "width": 200, "height": 100}, {"id": 8, "width": 9, "height": 9}],
        "categories": [{"id": 18, "name": "dog"}],
        "annotations": [{"image_id": 7, "category_id": 18, "bbox": [20, 20, 80, 50]}],
    }
    (tmp_path / "i.json").write_text(json.dumps(instances))
    assert read_boxes(tmp_path / "i.json") == {"7": [Box("dog", 0.1, 0.2, 0.5, 0.7)], "8": []}


def test_boxes_in_pixels_are_refused(tmp_path):
    (tmp_path / "boxes.json").write_text('{"7": [{"category": "dog", "box": [20, 20, 80, 50]}]}')
    with pytest.raises(CaptionerError, match=r"boxes\.json.*fractions"):
        read_boxes(tmp_path / "boxes.json")
