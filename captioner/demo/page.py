"""The page's layout, and which answer each action asks for."""

import html
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gradio as gr

from captioner.decoding.options import Options
from captioner.demo import answers
from captioner.demo.answers import Answer
from captioner.demo.uploads import MAX_BATCH, MAX_UPLOAD_MEGABYTES, Upload, claim
from captioner.errors import CaptionerError, PhotoError
from captioner.images import PHOTO_SUFFIXES

if TYPE_CHECKING:
    from captioner.inference import Captioner

STATIC = Path(__file__).with_name("static")
EXAMPLES = Path(__file__).with_name("examples")
VIEWS = ("explore", "compare", "sentence")
WIDEST_BEAM = 10
LONGEST_TEXT = 500
HEADER = "<h1>Captioner</h1><p>Describe a photo, and see where the model looked for each word.</p>"

Files = list[dict[str, str]]


class Actions:
    """The page's listeners. They keep nothing between calls, so visitors share only the models."""

    def __init__(self, models: Sequence["Captioner"], folder: Path) -> None:
        self.models = {model.name: model for model in models}
        self.model = models[0]
        self.folder = folder

    def show(
        self, files: Files | None, tab: str, beam: int, prefix: str, sentence: str
    ) -> list[Answer | None]:
        """The open tab's answer. The other tabs are emptied, so that none shows an earlier photo."""
        if not files:
            return [None] * len(VIEWS)
        answer: Answer = {}
        try:
            if tab in VIEWS:
                with self._photo(files[0]) as upload:
                    answer = self._answer(upload, tab, beam, prefix or "", sentence or "")
        except CaptionerError as error:
            answer = {"error": str(error)}
        return [answer if tab == name else {} for name in VIEWS]

    def animate(self, files: Files, choice: gr.EventData) -> Answer:
        with _as_gradio_error(), self._photo(files[0]) as upload:
            return answers.animate(self.models[choice.model], upload, choice.sentence)

    def batch(self, files: Files) -> Iterator[Answer]:
        if len(files) > MAX_BATCH:
            raise gr.Error(f"The limit is {MAX_BATCH} photos at a time.", print_exception=False)
        uploads: list[Upload | PhotoError] = []
        for file in files:
            try:
                uploads.append(claim(self.folder, file))
            except PhotoError as error:
                uploads.append(error)
        yield from answers.caption_batch(self.model, uploads)

    def caption(self, image: gr.FileData) -> tuple[str, float, bool]:
        """A photo's caption, its confidence from 0 to 1, and whether the model is unsure."""
        with _as_gradio_error(), self._photo(dict(image)) as upload:
            caption = self.model.caption(upload.path)
        return caption.text, float(caption.confidence), bool(caption.unsure)

    def _answer(self, upload: Upload, tab: str, beam: int, prefix: str, sentence: str) -> Answer:
        if tab == "compare":
            return answers.explore(list(self.models.values()), upload, Options())
        if tab == "sentence":
            sentence = sentence.strip() or self.model.caption(upload.path).text
            return answers.explain(self.model, upload, sentence)
        # Asking for more candidates than the beam holds would widen it, and could change the caption.
        options = Options(beam=int(beam), n_best=min(int(beam), answers.MAX_CANDIDATES), prefix=prefix)
        return answers.explore([self.model], upload, options)

    @contextmanager
    def _photo(self, file: dict[str, str]) -> Iterator[Upload]:
        upload = claim(self.folder, file)
        try:
            yield upload
        except PhotoError as error:
            raise PhotoError(upload.name, error.cause) from error


@contextmanager
def _as_gradio_error() -> Iterator[None]:
    try:
        yield
    except CaptionerError as error:
        raise gr.Error(
            html.escape(str(error), quote=False), print_exception=False
        ) from error  # shown as HTML


def _widget(script: str, name: str, **properties: Any) -> gr.HTML:
    """A part of the page that `static/<script>.js` draws from the component's value."""
    code = "\n".join((STATIC / f"{part}.js").read_text(encoding="utf-8") for part in ("elements", script))
    return gr.HTML(html_template="", js_on_load=code, apply_default_css=False, elem_id=name, **properties)


def _picker(name: str, most: int, examples: Sequence[Path] = ()) -> gr.HTML:
    return _widget(
        "picker",
        name,
        most=most,
        megabytes=MAX_UPLOAD_MEGABYTES,
        accept=",".join(["image/*", *sorted(PHOTO_SUFFIXES)]),
        examples=[[path.name, answers.data_link("image/jpeg", path.read_bytes())] for path in examples],
    )


def lay_out(models: Sequence["Captioner"], folder: Path) -> None:
    """Fill the open `gr.Blocks`. The first model captions; the others are there to compare it with."""
    actions = Actions(models, folder)
    with gr.Row(elem_id="top"):
        gr.HTML(HEADER, apply_default_css=False, js_on_load=None, elem_id="title")
        photo = _picker("photo", 1, sorted(EXAMPLES.glob("*.jpg")))
    tabs = {}
    with gr.Tabs():
        with gr.Tab("Explore") as tabs["explore"]:
            views = [_widget("explorer", "explore")]
            with gr.Row(elem_classes="controls"):
                beam = gr.Slider(
                    1, WIDEST_BEAM, Options.beam, step=1, label="Beam width", buttons=[], min_width=260
                )
                prefix = gr.Textbox(
                    label="Start the caption with",
                    min_width=260,
                    placeholder="a close up of",
                    max_length=LONGEST_TEXT,
                )
        with gr.Tab("Compare") as tabs["compare"]:
            views.append(_widget("explorer", "compare"))
        with gr.Tab("Your words") as tabs["sentence"]:
            sentence = gr.Textbox(
                label="Type a sentence about the photo, true or not",
                placeholder="a dog asleep on a red sofa",
                max_length=LONGEST_TEXT,
                submit_btn="Check",
                elem_classes="controls",
            )
            views.append(_widget("explorer", "sentence"))
        with gr.Tab("Batch") as tabs["batch"]:
            photos = _picker("photos", MAX_BATCH)
            gallery = _widget("gallery", "gallery")
    saver = _widget("saver", "saver")
    open_tab = gr.Textbox("explore", visible=False)

    private: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden"}
    for name, tab in tabs.items():
        tab.select(None, outputs=open_tab, js=f"() => document.body.dataset.tab = '{name}'", **private)
    # One listener for every change, so that a slow answer cannot land on top of a newer one.
    gr.on(
        [photo.upload, open_tab.change, beam.change, prefix.submit, prefix.blur, sentence.submit],
        actions.show,
        [photo, open_tab, beam, prefix, sentence],
        views,
        trigger_mode="always_last",
        **private | {"show_progress": "minimal"},
    )
    gr.on([view.download for view in views], actions.animate, photo, saver, **private)
    photos.upload(actions.batch, photos, gallery, trigger_mode="always_last", **private)
    gr.api(actions.caption, api_name="caption")
