"""Serving the page, with every setting that bears on privacy given outright."""

import importlib
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import gradio as gr
from starlette.middleware import Middleware

from captioner.demo.guard import Guard
from captioner.demo.page import STATIC, lay_out
from captioner.demo.uploads import KEEP_SECONDS, MAX_UPLOAD_BYTES
from captioner.errors import CaptionerError

if TYPE_CHECKING:
    from captioner.inference import Captioner

QUEUE_LENGTH = 64
WORKERS = 2  # for each listener
SWEEP_SECONDS = 60
# Gradio keeps each session's last answer, pictures included. We never read it back, so few need keeping.
SESSIONS = 16


@contextmanager
def serving(
    models: Sequence["Captioner"],
    host: str = "127.0.0.1",
    port: int | None = None,
    auth: tuple[str, str] | None = None,
) -> Iterator[str]:
    """Serve the page in the background and yield its address. Leaving the block deletes every upload."""
    with tempfile.TemporaryDirectory(prefix="captioner-demo-") as name:
        folder = Path(name).resolve()
        _prepare_gradio(folder, host)
        with gr.Blocks(
            title="Captioner", analytics_enabled=False, delete_cache=(SWEEP_SECONDS, KEEP_SECONDS)
        ) as page:
            lay_out(models, folder)
        page.queue(max_size=QUEUE_LENGTH, default_concurrency_limit=WORKERS, api_open=False)
        try:
            _, address, _ = page.launch(
                server_name=host,
                server_port=port,
                auth=auth,
                app_kwargs={"middleware": [Middleware(Guard, folder=folder)]},
                max_file_size=MAX_UPLOAD_BYTES,
                state_session_capacity=SESSIONS,
                share=False,
                ssr_mode=False,
                mcp_server=False,
                pwa=False,
                run_history=False,
                enable_monitoring=False,
                footer_links=[],
                theme=gr.themes.Base(
                    primary_hue="orange",
                    neutral_hue="zinc",
                    radius_size="lg",
                    font=["system-ui", "sans-serif"],
                    font_mono=["ui-monospace", "monospace"],
                ),
                css_paths=STATIC / "page.css",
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
            page.close(verbose=False)


def _prepare_gradio(folder: Path, host: str) -> None:
    """The settings for which Gradio has no argument."""
    # Its own upload folder is shared by all its apps and readable by all users.
    os.environ["GRADIO_TEMP_DIR"] = str(folder)
    # Even with monitoring off, it logs every request and summarises the log with pandas after each one.
    os.environ.update(GRADIO_ANALYTICS_MAX_EVENTS="1", GRADIO_ANALYTICS_CACHE_FREQUENCY=str(sys.maxsize))
    # It calls itself as it starts, and that call must not go to a proxy.
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    os.environ["no_proxy"] = f"{exempt},localhost,{host}"
    # Where matplotlib is installed, Gradio would import it while the first visitor waits.
    with suppress(ImportError):
        importlib.import_module("matplotlib.pyplot")
