import http.server
import threading

import pytest
from huggingface_hub import constants as hub

import steadyframe as sf
from steadyframe.models.hub import resnet18_weights


class BreaksOff(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        for name, value in {"Content-Length": "1000", "ETag": "a" * 64, "X-Repo-Commit": "b" * 40}.items():
            self.send_header(name, value)
        self.end_headers()

    do_GET = do_HEAD

    def log_message(self, *arguments):
        pass


def test_a_download_that_breaks_off_is_one_message(tmp_path, monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), BreaksOff) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(hub, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
        monkeypatch.setattr(hub, "ENDPOINT", address)
        monkeypatch.setattr(hub, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(hub, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # between its retries
        with pytest.raises(sf.SteadyframeError, match=r"could not be fetched.*peer closed connection"):
            resnet18_weights()
        server.shutdown()
