import json
import shutil
import subprocess
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from captioner.cli import main
from captioner.datasets import read_dataset
from captioner.errors import PhotoError
from captioner.evaluation import evaluate, scoring
from captioner.evaluation.metrics import KEYS, score
from captioner.evaluation.report.charts import length_bands, principal_plane
from captioner.records import Record
from captioner.records.formats import render
from captioner.results import Caption

REFERENCES = {
    1: ["A man rides a brown horse.", "A person on a horse."],
    2: ["A dog runs on the grass.", "A puppy in a field."],
    3: ["A cat sleeps on a red sofa.", "The cat is asleep."],
    4: ["Two women share a pizza.", "People at a table."],
}
TEXTS = {
    1: "A man rides a horse.",
    2: "A dog runs with a frisbee.",
    3: "A cat on a sofa.",
    4: "A woman sits.",
}
EXPECTED = score(list(TEXTS.values()), list(REFERENCES.values()))
MARKUP = '<img src=x onerror=alert(1)><b id="planted">\'&'


def caption_of(text, number=0):
    words = text.rstrip(".").split()
    attention = np.zeros((len(words), 4, 4))
    attention[:, 0, 0] = 1
    return Caption(text, words, [0.5] * len(words), 0.5, False, attention, np.array([number, number**2, 1.0]))


class Model:
    """Gives photo n the nth text, and always looks at the top left corner."""

    name, digest, trained_on = "fixed", "0123abcd", frozenset()

    def __init__(self):
        self.captions = {number: caption_of(text, number) for number, text in TEXTS.items()}

    def try_many(self, photos, options):
        for path in photos:
            yield self.captions[int(path.stem[-1])] if path.stat().st_size else PhotoError(str(path), "empty")


@pytest.fixture
def model(monkeypatch):
    fixed = Model()
    monkeypatch.setattr("captioner.inference.load", lambda name, device: fixed)
    return fixed


@pytest.fixture
def coco(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    root = tmp_path / "coco"
    for folder in ("annotations", "val2017"):
        (root / folder).mkdir(parents=True)
    for split, references in (("val", REFERENCES), ("train", {9: ["A bus."]})):
        images = [{"id": number, "file_name": f"{number:012}.jpg"} for number in references]
        annotations = [
            {"id": text, "image_id": n, "caption": text} for n, group in references.items() for text in group
        ]
        save(root / f"annotations/captions_{split}2017.json", {"images": images, "annotations": annotations})
    for number in REFERENCES:
        Image.new("RGB", (60, 40), (60 * number, 90, 40)).save(root / f"val2017/{number:012}.jpg")
    return root


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        assert main(["evaluate", "--no-meteor", *map(str, arguments)]) == status
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in arguments else printed.out, printed.err

    return run


def save(path, content):
    path.write_text(json.dumps(content))
    return path


def results(root, pairs, name="results.json"):
    return save(root.parent / name, [{"image_id": number, "caption": text} for number, text in pairs])


def scores(summary):
    return {key: summary[key] for key in KEYS}


def test_results_need_no_photos_and_their_order_moves_nothing(coco, run):
    shutil.rmtree(coco / "val2017")
    summary, _ = run(coco, "--results", results(coco, TEXTS.items()), "--json")
    assert scores(summary) == pytest.approx(EXPECTED)
    assert (summary["images"], summary["split"]) == (4, "val")
    assert summary["intervals"]["CIDEr"][0] < summary["CIDEr"] < summary["intervals"]["CIDEr"][1]
    backwards = results(coco, reversed(TEXTS.items()))
    assert run(coco / "annotations/captions_val2017.json", "--results", backwards, "--json")[0] == summary
    table, _ = run(coco, "--results", backwards)
    assert f"{100 * EXPECTED['CIDEr']:.1f} [" in table and summary["signature"] in table
    assert "--results" in run(coco, "--model", "lstm", "--results", backwards, status=2)[1]


def test_python_gets_what_the_command_prints_from_names_or_a_loaded_model(coco, run, model):
    file = results(coco, [(number, "A zebra.") for number in TEXTS])
    printed, _ = run(coco, "--compare", file, "--json")
    assert scores(printed) == pytest.approx(EXPECTED)
    assert evaluate(str(coco), compare=str(file), meteor=False) == printed
    assert evaluate(coco, Model(), compare=file, meteor=False) == printed
    swapped = evaluate(coco, results=str(file), compare=coco / "a-model-folder", meteor=False)
    assert scores(swapped["comparison"]) == scores(printed)


@pytest.mark.parametrize("name", ["saved.json", "saved.jsonl", "saved.csv"])
def test_saved_captions_score_as_the_model_did_and_are_not_replaced(coco, run, model, name):
    assert scores(run(coco, "--output", name, "--json")[0]) == pytest.approx(EXPECTED)
    assert scores(run(coco, "--results", name, "--json")[0]) == pytest.approx(EXPECTED)
    assert "already exists" in run(coco, "--output", name, status=2)[1]
    assert "already exists" in run(coco, "--report", name, status=2)[1]
    run(coco, "--output", name, "--overwrite")


def test_saved_captions_load_in_pycocotools(coco, run, model):
    tools = pytest.importorskip("pycocotools.coco")
    run(coco, "--output", "saved.json")
    loaded = tools.COCO(coco / "annotations/captions_val2017.json").loadRes("saved.json")
    assert {a["image_id"]: a["caption"] for a in loaded.anns.values()} == TEXTS


@pytest.mark.parametrize(
    ("form", "n_best"),
    [("text", 1), ("jsonl", 1), ("csv", 1), ("coco", 1), ("jsonl", 2), ("csv", 2), ("coco", 2)],
)
def test_our_own_outputs_are_data_sets_and_results(tmp_path, run, form, n_best):
    name = "captions." + {"text": "txt", "coco": "json"}.get(form, form)
    texts = {"=1,2.jpg": "-A dog, running.", "b.jpg": "'Tis a café.", "sub/\udcff.png": 'A "cat".'}
    extras = {"alternatives": (caption_of("A runner-up."),) * (n_best - 1)}
    records = [Record.of(photo, replace(caption_of(text), **extras)) for photo, text in texts.items()]
    (tmp_path / name).write_bytes(render(form, records))
    assert {e.name: "".join(e.captions) for e in read_dataset(tmp_path).examples} == texts
    assert run(tmp_path / name, "--results", tmp_path / name, "--json")[0]["ROUGE_L"] == pytest.approx(1)


@pytest.mark.parametrize(("listed", "given"), [("\u00fc", "u\u0308"), ("u\u0308", "\u00fc")])
@pytest.mark.parametrize("key", ["file_name", "image_id"])
def test_results_match_however_an_accent_is_stored(tmp_path, run, listed, given, key):
    data = save(tmp_path / "data.json", {f"S{listed}d/{listed}{n}.jpg": REFERENCES[n] for n in REFERENCES})
    records = [{key: f"S{given}d/{given}{n}.jpg", "caption": text} for n, text in TEXTS.items()]
    summary, _ = run(data, "--results", save(tmp_path / "results.json", records), "--json")
    assert scores(summary) == pytest.approx(EXPECTED)


def test_results_inside_a_folder_are_not_taken_for_its_references(coco, run):
    folder = coco / "val2017"
    for number, group in REFERENCES.items():
        (folder / f"{number:012}.txt").write_text("\n".join(group))
    records = [Record.of(f"val2017/{number:012}.jpg", caption_of(text)) for number, text in TEXTS.items()]
    (folder / "metadata.jsonl").write_bytes(render("jsonl", records))
    summary, messages = run(folder, "--results", folder / "metadata.jsonl", "--json")
    assert scores(summary) == pytest.approx(EXPECTED)
    assert "has no splits" in messages


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([1, 77, 78], "leaves them out): 77, 78"),
        ([1, 2, 2], "repeated: 2"),
        ([1, "2"], 'wrong type (the data set\'s are integers): "2"'),
        ([1.0], "image_id 1.0 has the wrong type"),
        ([True], "image_id true has the wrong type"),
        ([], "holds no results"),
    ],
)
def test_bad_ids_are_named(coco, run, ids, message):
    table, messages = run(coco, "--results", results(coco, [(n, "A dog.") for n in ids]), status=1)
    assert message in messages.splitlines()[-1] and not table


@pytest.mark.parametrize(
    ("surplus", "message"),
    [(range(10, 3000), "leaves them out): 10, 11"), ([1] * 3000, "each photo one caption")],
)
def test_far_too_many_results_are_refused_before_the_rest_is_read(coco, run, monkeypatch, surplus, message):
    monkeypatch.setattr("captioner.evaluation.matching._MOST_SURPLUS", 100)
    file = results(coco, [(number, "A dog.") for number in surplus])
    file.write_text(file.read_text()[:-5])
    assert message in run(coco, "--results", file, status=1)[1]


def test_skipped_results_take_no_more_memory_than_their_text(coco, run):
    file = results(coco, [*((number, "A dog.") for number in range(10, 20_010)), *TEXTS.items()])
    tracemalloc.start()
    try:
        summary, messages = run(coco, "--results", file, "--skip-unknown", "--json")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert scores(summary) == pytest.approx(EXPECTED) and "10, 11, 12, 13, 14 and 19,995 more" in messages
    assert peak < 4 * file.stat().st_size


@pytest.mark.parametrize("where", ["records.reading.read_text", "evaluation.job.Scoring"])
def test_running_out_of_memory_is_one_line(coco, run, monkeypatch, where):
    monkeypatch.setattr(f"captioner.{where}", lambda *_, **__: bytearray(2**62))
    _, messages = run(coco, "--results", results(coco, TEXTS.items()), status=1)
    assert "too little memory" in messages.splitlines()[-1]


@pytest.mark.parametrize("ending", ["", "]]", "] x", " {}]", ",", ",,]"])
def test_a_list_that_is_cut_or_runs_on_is_not_scored(coco, run, ending):
    file = results(coco, TEXTS.items())
    file.write_text(f"\n{file.read_text()[:-1]}{ending}")
    assert "line 2: not valid JSON" in run(coco, "--results", file, status=1)[1]


def test_partial_coverage_is_beside_the_score_and_in_the_signature(coco, run):
    file = results(coco, [(1, "A man."), (2, ""), (9, "A bus.")])
    table, messages = run(coco, "--results", file, "--split", "val")
    assert "2 of 4 photos" in table.splitlines()[0] and "images:2/4" in table and "Empty captions" in table
    assert "for other photos: 9" in messages
    assert "images:3/5" in run(coco, "--results", file)[0]
    table, messages = run(coco, "--results", results(coco, [*TEXTS.items(), (77, "")]), "--skip-unknown")
    assert "images:4/4" in table and "for other photos: 77" in messages


@pytest.mark.parametrize(
    ("text", "tokens"),
    [("एक केक", ""), ("一只狗", "+characters"), ("สุนัขวิ่งอยู่บนสนามหญ้า", "+characters"), ("ಕಾಲು", "+marks")],
)
def test_the_signature_says_where_tokens_are_not_coco_s(tmp_path, run, text, tokens):
    file = save(tmp_path / "captions.json", {"a.jpg": text, "b.jpg": "A dog."})
    summary, messages = run(file, "--results", file, "--json")
    assert f"|tokens:ptb-lower{tokens}|" in summary["signature"]
    assert ("COCO's scorer" in messages) == bool(tokens)


def test_cider_of_one_photo_is_explained(coco, run):
    file = results(coco, [(1, TEXTS[1])])
    summary, _ = run(coco, "--results", file, "--json", "--report", "report.html")
    assert summary["CIDEr"] is None and summary["Bleu_1"] > 0.9
    table, _ = run(coco, "--results", file, "--compare", file)
    assert "n/a" in table and "CIDEr is undefined for a single photo" in table


def test_two_systems_are_compared_on_the_photos_that_both_have(coco, run, model):
    worse = results(coco, [(number, "A zebra.") for number in (1, 2, 3)])
    summary, _ = run(coco, "--compare", worse, "--json")
    other = summary["comparison"]
    assert summary["images"] == 3 and other["system"] == "results.json"
    assert other["difference"]["CIDEr"] == pytest.approx(summary["CIDEr"] - other["CIDEr"])
    assert other["p_values"]["CIDEr"] == pytest.approx(2 / 2**3, abs=0.05)  # no swap, or all three
    assert f"+{100 * other['difference']['CIDEr']:.1f}" in run(coco, "--compare", worse)[0]


def test_training_photos_are_called_out_and_the_rest_scored_apart(coco, run, model):
    model.trained_on = frozenset({read_dataset(coco).split("val")[0].fingerprint})
    summary, messages = run(coco, "--json")
    assert "trained on 1 of these 4 photos" in messages and "trained-on:1" in summary["signature"]
    assert summary["groups"]["not_trained_on"]["images"] == 3


def test_without_splits_a_model_is_scored_on_photos_that_it_has_not_seen(coco, run, model):
    folder = coco / "val2017"
    for number, group in REFERENCES.items():
        (folder / f"{number:012}.txt").write_text("\n".join(group))
    assert run(folder, "--json")[0]["images"] == 4
    model.trained_on = frozenset(example.fingerprint for example in read_dataset(folder).split("train"))
    summary, messages = run(folder, "--json")
    assert (summary["split"], summary["images_trained_on"]) == ("test", 0) and "stable" in messages


def test_missing_and_unreadable_photos_are_named_and_the_rest_scored(coco, run, model):
    (coco / "val2017/000000000001.jpg").unlink()
    (coco / "val2017/000000000002.jpg").write_bytes(b"")
    summary, messages = run(coco, "--json", status=1)
    assert summary["images"] == 2 and "000000000001.jpg" in messages and "000000000002.jpg: empty" in messages
    shutil.rmtree(coco / "val2017")
    assert "found none of its photos" in run(coco, status=1)[1]


def test_boxes_give_chair_pointing_and_groups_by_people(coco, run, model):
    corner, middle = [0, 0, 0.2, 0.2], [0.4, 0.4, 0.6, 0.6]
    objects = {1: [("person", corner), ("horse", corner)], 2: [("dog", middle)], 3: [("cat", corner)]}
    boxes = {n: [{"category": name, "box": box} for name, box in items] for n, items in objects.items()}
    save(coco / "annotations/boxes.json", boxes)
    summary, _ = run(coco, "--json")
    assert [summary[key] for key in ("CHAIRs", "pointing", "centre")] == pytest.approx([1 / 3, 3 / 4, 1 / 4])
    groups = {name: (group["images"], group["CHAIRs"]) for name, group in summary["groups"].items()}
    assert groups == {"with_people": (1, 0), "without_people": (2, 0.5)}
    assert "Without people (2 photos)" in run(coco)[0]

    model.captions = {number: replace(caption, attention=None) for number, caption in model.captions.items()}
    assert "pointing" not in run(coco, "--json", "--report", "report.html")[0]
    assert "none of the photos" in run(coco, "--boxes", save(coco / "other.json", {"99": []}), status=1)[1]


def test_a_broken_java_costs_only_meteor(coco, model, monkeypatch, capsys):
    monkeypatch.setattr(scoring, "meteor_command", lambda: [str(coco / "no-java")])
    assert main(["evaluate", str(coco), "--json"]) == 0
    printed = capsys.readouterr()
    assert "METEOR is left out" in printed.err and scores(json.loads(printed.out)) == pytest.approx(EXPECTED)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_is_self_contained_and_text_stays_text(coco, run, model):
    playwright = pytest.importorskip("playwright.sync_api")
    folder = coco / "val2017"
    for number in REFERENCES:
        photo = (folder / f"{number:012}.jpg").rename(folder / f"{MARKUP}{number}.jpg")
        photo.with_suffix(".txt").write_text(f"{MARKUP} {number}")
    model.name, model.captions[1], model.captions[2] = MARKUP, caption_of(MARKUP), caption_of(MARKUP)
    report = coco.parent / "report.html"
    run(folder, "--report", report)
    run(folder, "--report", report, "--compare", "other")  # its own page may be replaced
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        assert page.locator("#planted, [onerror], script").count() == 0
        assert MARKUP in page.locator("h3").all_inner_texts()
        assert page.locator("article").count() == 4 and page.locator(".overlays").count() == 4
        links = page.locator("nav a")
        assert links.all_inner_texts() == page.locator("h2").all_inner_texts() and links.count() == 7
        targets = [page.locator(f"{link.get_attribute('href')} h2").inner_text() for link in links.all()]
        assert targets == links.all_inner_texts()
        assert page.locator("svg image").count() == 3  # two photos share a place
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]


AWKWARD = "1. a_b|c&d%$#{x}~^\\input *e* <i>[f](g)`h`.json"


def test_the_markdown_table_holds_the_scores_and_names_stay_text(coco, run):
    markdown = pytest.importorskip("markdown_it")
    file, other = results(coco, TEXTS.items(), AWKWARD), results(coco, [(n, "A zebra.") for n in TEXTS])
    printed, _ = run(coco, "--results", file, "--compare", other, "--format", "markdown")
    tokens = markdown.MarkdownIt().enable("table").parse(printed)
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    texts = ["".join(child.content for child in children) for children in inline]
    assert sum(token.type == "table_open" for token in tokens) == 2
    assert texts[0].startswith(AWKWARD) and AWKWARD in texts
    assert texts[texts.index("CIDEr") + 1].startswith(f"{100 * EXPECTED['CIDEr']:.1f} [")
    assert texts[-1].startswith("Signature: split:val|images:4/4|")


def test_the_latex_table_holds_the_scores_and_compiles(coco, run):
    file, other = results(coco, [(n, "A zebra.") for n in TEXTS], AWKWARD), results(coco, TEXTS.items())
    printed, _ = run(coco, "--results", file, "--compare", other, "--format", "latex")
    assert rf"& {100 * EXPECTED['CIDEr']:.1f} {{\scriptsize [" in printed and "& $-$" in printed
    assert r"a\_b\textbar{}c\&d\%\$\#\{x\}\textasciitilde{}\textasciicircum{}\textbackslash{}input" in printed
    if not shutil.which("pdflatex"):
        pytest.skip("needs LaTeX")
    opening = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (coco / "paper.tex").write_text(f"{opening}\n{printed}\\end{{document}}")
    subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], cwd=coco, stdin=subprocess.DEVNULL, check=True
    )


def test_the_map_keeps_the_two_widest_directions():
    vectors = np.random.default_rng(0).normal(size=(300, 4)) * [0.1, 3, 0.1, 9] + 50
    places, share = principal_plane(vectors)
    assert np.abs(np.corrcoef(places.T, vectors[:, [3, 1]].T).diagonal(2)) == pytest.approx([1, 1], abs=0.02)
    assert share > 0.99


def test_length_bands_rise_and_hold_each_photo_once():
    lengths = np.random.default_rng(0).integers(8, 14, 200)
    bands = length_bands(lengths)
    assert sorted(np.concatenate(bands)) == list(range(200)) and len(bands) > 3
    assert all(lengths[bands[i]].max() < lengths[bands[i + 1]].min() for i in range(len(bands) - 1))
