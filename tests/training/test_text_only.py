import numpy as np
import pytest
import torch

from captioner.cli import main
from captioner.datasets import read_dataset
from captioner.errors import CaptionerError
from captioner.model.checkpoint import load_checkpoint
from captioner.model.names import Names
from captioner.training.corpus import build_corpus
from captioner.training.encoders import fast_encoder
from captioner.training.features import FeatureCache, photo_key
from captioner.training.text_only import read_caption_groups, summaries_from_text

CPU = torch.device("cpu")


def test_captions_are_grouped_by_id_however_the_file_was_saved(tmp_path):
    path = tmp_path / "captions.tsv"
    path.write_bytes(b"\xef\xbb\xbf1\tA dog.\r\n\r\n2\tA cat.\r\n1\tA puppy.")
    assert read_caption_groups(path) == [["A dog.", "A puppy."], ["A cat."]]
    path.write_text("1\tA dog.\nA cat.\n")
    with pytest.raises(CaptionerError, match="line 2: expected an id"):
        read_caption_groups(path)


def test_a_summary_from_text_is_nearest_to_the_photo_that_its_captions_describe(shared):
    examples = read_dataset(shared / "sample").split("val")
    stored = load_checkpoint("transformer").encoder
    cache = FeatureCache(stored.config, stored.digest)
    cache.add([example.path for example in examples[:60]], fast_encoder(stored, CPU), workers=2)

    def summaries(paths):
        return cache.overviews([photo_key(path) for path in paths])[1]

    corpus, unseen = (
        build_corpus(examples[:40], [], load_checkpoint("lstm").vocabulary, Names(), None),
        examples[40:60],
    )
    guessed = summaries_from_text(
        [one.captions for one in unseen], corpus, summaries(corpus.sample_paths), CPU
    )
    real = summaries([one.path for one in unseen])
    nearest = ((guessed.expected - real.mean(0)) @ (real - real.mean(0)).T).argmax(1)
    assert (nearest == np.arange(20)).mean() >= 0.7


def test_training_learns_words_from_captions_without_photos(command, tmp_path):
    (tmp_path / "extra.tsv").write_text("".join(f"{number}\tA zyzzyva on a table.\n" for number in range(8)))
    settings = {"tiny": False, "epochs": 1, "captions_without_photos": str(tmp_path / "extra.tsv")}
    assert main(command(tmp_path / "model", "--init", "lstm", **settings)) == 0
    assert load_checkpoint(tmp_path / "model").vocabulary.words[-1] == "zyzzyva"
