"""VizWiz, TextCaps and nocaps, laid out as they are published."""

import json
import lzma

import pytest

from captioner.datasets import Example, read_dataset
from captioner.errors import CaptionerError
from captioner.evaluation import evaluate
from captioner.evaluation.metrics import score

PRECANNED = "Quality issues are too severe to recognize visual content."
CAN, MUG = "A can of soup on a table.", "A white mug beside a laptop."


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def results(folder, texts):
    return save(folder.parent / "results.json", [{"image_id": k, "caption": v} for k, v in texts.items()])


@pytest.fixture
def vizwiz(tmp_path):
    root = tmp_path / "vizwiz"
    photos = {
        "train": {0: [CAN]},
        "val": {1: [CAN, PRECANNED], 2: ["spam", MUG], 3: [PRECANNED]},
        "test": {4: []},
    }
    for split, captions in photos.items():
        images = [{"file_name": f"VizWiz_{split}_{n:08}.jpg", "id": n} for n in captions]
        annotations = [
            {"caption": text, "image_id": n, "is_precanned": text == PRECANNED, "is_rejected": text == "spam"}
            for n, texts in captions.items()
            for text in texts
        ]
        document = {"info": {}, "images": images} | ({"annotations": annotations} if annotations else {})
        save(root / f"annotations/{split}.json", document)
        for image in images:
            save(root / split / image["file_name"], image)
    return root


def test_vizwiz_s_rejected_and_precanned_captions_are_no_references(vizwiz):
    dataset = read_dataset(vizwiz)
    assert dataset.splits == ("train", "val") and all(example.path for example in dataset.examples)
    assert [example.captions for example in dataset.split("val")] == [(CAN,), (MUG,)]
    summary = evaluate(vizwiz, results=results(vizwiz, {1: PRECANNED, 2: "spam", 3: PRECANNED}), meteor=False)
    assert (summary["images"], summary["images_in_split"], summary["CIDEr"]) == (2, 2, 0)


def test_results_for_a_test_split_without_references_say_so(vizwiz):
    with pytest.raises(CaptionerError, match="have no references"):
        evaluate(vizwiz, results=results(vizwiz, {4: CAN}), meteor=False)


def test_textcaps_gives_each_reference_once_and_keeps_its_val_photos_with_train(tmp_path):
    root = tmp_path / "textcaps"
    photos = {"train": {"0a": [CAN]}, "val": {"0123456789012345": [CAN, "Soup."], "0c": [MUG, "Tea."]}}
    for split, captions in photos.items():
        rows = [
            {"image_id": key, "image_path": f"train/{key}.jpg", "caption_str": text, "reference_strs": texts}
            for key, texts in captions.items()
            for text in texts
        ]
        save(root / f"TextCaps_0.1_{split}.json", {"dataset_name": "textcaps", "data": rows})
        for key in captions:
            save(root / f"train_images/{key}.jpg", key)
    save(root / "TextCaps_0.1_test.json", {"dataset_name": "textcaps", "data": [{"image_id": "0d"}]})
    save(root / "TextVQA_Rosetta_OCR_v0.2_val.json", {"data": [{"image_id": "0c", "ocr_tokens": []}]})
    dataset = read_dataset(root)
    assert dataset.splits == ("train", "val") and all(example.path for example in dataset.examples)
    assert {example.id: list(example.captions) for example in dataset.split("val")} == photos["val"]
    file = results(root, {key: texts[0] for key, texts in photos["val"].items()})
    assert evaluate(root, results=file, meteor=False)["Bleu_4"] == pytest.approx(1)


def test_nocaps_is_scored_by_domain(tmp_path):
    root, domains = tmp_path / "nocaps", ["in-domain", "near-domain", "out-domain", "out-domain"]
    images = [{"id": n, "file_name": f"{n:016x}.jpg", "domain": domain} for n, domain in enumerate(domains)]
    annotations = [{"image_id": n, "caption": CAN} for n in range(4)]
    save(root / "nocaps_val_4500_captions.json", {"images": images, "annotations": annotations})
    for split in ("val", "test"):
        save(root / f"nocaps_{split}_image_info.json", {"images": images})
    summary = evaluate(root, results=results(root, {0: CAN, 1: "Zebras", 2: CAN, 3: "Zebras"}), meteor=False)
    groups = {name: (group["images"], group["ROUGE_L"]) for name, group in summary["groups"].items()}
    assert summary["split"] == "val"
    assert groups == {"in_domain": (1, 1), "near_domain": (1, 0), "out_domain": (2, 0.5)}


def test_the_domains_of_real_nocaps_photos_get_the_bleu_of_their_own_captions(shared, tmp_path):
    annotations, captions = (
        json.loads(lzma.decompress((shared / f"nocaps/{name}.json.xz").read_bytes()))
        for name in ("captions_test", "coca")
    )
    file, texts = save(tmp_path / "val.json", annotations), {c["image_id"]: c["caption"] for c in captions}
    summary = evaluate(file, results=save(tmp_path / "coca.json", captions), meteor=False)
    outside = [image["id"] for image in annotations["images"] if image["domain"] == "out_domain"]
    references = [[a["caption"] for a in annotations["annotations"] if a["image_id"] == n] for n in outside]
    expected = score([texts[n] for n in outside], references)["Bleu_4"]
    assert summary["groups"]["out_domain"]["Bleu_4"] == pytest.approx(expected)
    assert sum(group["images"] for group in summary["groups"].values()) == 280


def test_vizwizs_stock_sentence_is_no_reference_in_any_layout(tmp_path):
    captions = ["A can of soup.", "Quality issues are too severe to recognize visual content."]
    (tmp_path / "val.jsonl").write_text(json.dumps({"file_name": "a.jpg", "captions": captions}))
    assert read_dataset(tmp_path).examples[0].captions == ("A can of soup.",)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_sidecar_may_hold_a_list(tmp_path, sample_photos, indent):
    captions = ("A dog runs.", "A puppy, on grass.")
    (tmp_path / "a.jpg").write_bytes(sample_photos[0].read_bytes())
    (tmp_path / "a.txt").write_text(json.dumps(captions, indent=indent))
    assert read_dataset(tmp_path).examples[0].captions == captions


@pytest.mark.parametrize("name", ["1007129816.png", "1007129816.jpeg", "1007129816"])
def test_a_converted_flickr30k_photo_is_still_flickr8ks(name):
    flickr8k, flickr30k = (
        Example(0, each, None, ("A man.",) * 5) for each in ("1007129816_e794419615.jpg", name)
    )
    assert flickr8k.is_among({flickr30k.fingerprint}) and flickr30k.is_among({flickr8k.fingerprint})


@pytest.mark.parametrize(
    "cell",
    [
        '[{"raw": "A dog."}, {"raw": "A cat."}]',
        "{'raw': 'A dog.', 'sentid': 3}",
        "[np.str_('A dog.'), np.str_('A cat.')]",
        "array(['A dog.', 'A cat.'], dtype=object)",
        "[b'A dog.', b'A cat.']",
        '{"A dog.","A cat."}',
        'c("A dog.", "A cat.")',
        json.dumps(json.dumps(["A dog.", "A cat."])),
    ],
)
def test_no_printed_container_passes_for_one_caption(tmp_path, cell):
    (tmp_path / "val.jsonl").write_text(json.dumps({"file_name": "a.jpg", "caption": cell}))
    with pytest.raises(CaptionerError, match="starts like a list"):
        read_dataset(tmp_path)


def test_vizwizs_marks_count_in_a_table(tmp_path):
    (tmp_path / "val.csv").write_text("file_name,caption,is_rejected\na.jpg,A can.,False\na.jpg,spam,True\n")
    assert read_dataset(tmp_path).examples[0].captions == ("A can.",)


@pytest.mark.parametrize("title, values", [("is_rejected", ["True", "false"]), ("score", ["0.5", "-3"])])
def test_a_column_of_flags_or_numbers_is_not_taken_for_captions(tmp_path, title, values):
    path = tmp_path / "table.csv"
    path.write_text(f"filename,{title}\na.jpg,{values[0]}\nb.jpg,{values[1]}\n")
    with pytest.raises(CaptionerError, match="found no photos and captions"):
        read_dataset(path)
