"""The hub client's own settings, against a mirror on loopback that wants a token."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

CONTENT = b"weights"
PROGRAM = """
from captioner import CaptionerError
from captioner.model.hub import hub_file
try:
    print(hub_file("maker/net", "a" * 40).read_text())
except CaptionerError as error:
    print(error)
"""


class Mirror(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200 if self.headers["Authorization"] == "Bearer hf_right" else 401)
        for name, value in {"ETag": '"1"', "X-Repo-Commit": "a" * 40, "Content-Length": len(CONTENT)}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT)


@pytest.mark.parametrize(("token", "printed"), [("hf_right", "weights\n"), ("hf_wrong", "HTTP status 401")])
def test_a_download_goes_to_hf_endpoint_with_hf_token(tmp_path, token, printed):
    with HTTPServer(("127.0.0.1", 0), Mirror) as mirror:
        threading.Thread(target=mirror.serve_forever).start()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{mirror.server_port}", "HF_TOKEN": token}
        environment |= {"HF_HOME": str(tmp_path), "NO_PROXY": "127.0.0.1"}
        done = subprocess.run(
            [sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True
        )
        mirror.shutdown()
    assert printed in done.stdout and token not in done.stdout + done.stderr


def test_asking_whether_a_file_is_here_leaves_telemetry_off(tmp_path):
    program = """
from captioner.demo.downloads import Download
from captioner.model.pretrained import CLIP
print(Download(CLIP, CLIP.weights).is_done())
from huggingface_hub.constants import HF_HUB_DISABLE_TELEMETRY
print(HF_HUB_DISABLE_TELEMETRY)
"""
    environment = {"HF_HOME": str(tmp_path), "CAPTIONER_CACHE": str(tmp_path)}
    environment |= {name: os.environ[name] for name in os.environ.keys() & {"PYTHONPATH", "SYSTEMROOT"}}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.split() == ["False", "True"]
