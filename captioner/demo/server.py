"""Serving the page, with every setting that bears on privacy given outright."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import gradio as gr
from starlette.middleware import Middleware

from captioner.demo.guard import Guard
from captioner.demo.models import Models
from captioner.demo.page import page_routes
from captioner.demo.routes import Turns, question_routes, refusal
from captioner.demo.uploads import KEEP_SECONDS, MAX_UPLOAD_BYTES, claimed
from captioner.errors import CaptionerError

QUEUE_LENGTH = 64
WORKERS = 2  # for /caption
SWEEP_SECONDS = 60


@contextmanager
def serving(
    models: Models, host: str = "127.0.0.1", port: int | None = None, auth: tuple[str, str] | None = None
) -> Iterator[str]:
    """Serve the page in the background and yield its address. Leaving the block deletes every upload."""
    prefix = f"/{urlsplit(os.environ.get('GRADIO_ROOT_PATH', '')).path.strip('/')}".rstrip("/")
    with tempfile.TemporaryDirectory(prefix="captioner-demo-") as name:
        folder = Path(name).resolve()
        _prepare_gradio(folder, host)
        app = _public_endpoint(models, folder)
        questions = question_routes(models, folder, Turns(QUEUE_LENGTH))
        try:
            _, address, _ = app.launch(
                server_name=host,
                server_port=port,
                auth=auth,
                app_kwargs={
                    "routes": [*questions.routes, *page_routes(prefix).routes],  # these come before Gradio's
                    "exception_handlers": {CaptionerError: refusal},
                    "middleware": [Middleware(Guard, folder=folder, prefix=prefix)],
                },
                max_file_size=MAX_UPLOAD_BYTES,
                share=False,
                ssr_mode=False,
                mcp_server=False,
                pwa=False,
                run_history=False,
                enable_monitoring=False,
                inline=False,
                quiet=True,
                prevent_thread_lock=True,
            )
        except OSError as error:
            place = host if port is None else f"{host}:{port}"
            raise CaptionerError(f"cannot listen on {place}; choose another --port or --host") from error
        try:
            yield address
        finally:
            app.close(verbose=False)


def _public_endpoint(models: Models, folder: Path) -> gr.Blocks:
    def caption(image: gr.FileData) -> tuple[str, float, bool]:
        """A photo's caption, its confidence from 0 to 1, and whether the model is unsure."""
        file = dict(image)
        try:
            with claimed(folder, file["path"], file.get("orig_name") or Path(file["path"]).name) as photo:
                found = models.first.caption(photo)
        except CaptionerError as error:
            raise gr.Error(str(error), print_exception=False) from error
        return found.text, float(found.confidence), bool(found.unsure)

    with gr.Blocks(
        title="Captioner", analytics_enabled=False, delete_cache=(SWEEP_SECONDS, KEEP_SECONDS)
    ) as app:
        gr.api(caption, api_name="caption")
    return app.queue(max_size=QUEUE_LENGTH, default_concurrency_limit=WORKERS, api_open=False)


def _prepare_gradio(folder: Path, host: str) -> None:
    """The settings for which Gradio has no argument."""
    # Its own upload folder is shared by all its apps and readable by all users.
    os.environ["GRADIO_TEMP_DIR"] = str(folder)
    # Even with monitoring off, it logs every request and summarises the log with pandas after each one.
    os.environ.update(GRADIO_ANALYTICS_MAX_EVENTS="1", GRADIO_ANALYTICS_CACHE_FREQUENCY=str(sys.maxsize))
    # It calls itself as it starts, and that call must not go to a proxy.
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    os.environ["no_proxy"] = f"{exempt},localhost,{host}"
