"""Serve the page on 127.0.0.1, to that page alone."""

import os
import re
import socket
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import gradio as gr
import uvicorn
from fastapi import FastAPI, HTTPException
from starlette.background import BackgroundTask
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import FileResponse, PlainTextResponse
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from steadyframe.app.page import LOOK, build_page
from steadyframe.app.previews import Previews
from steadyframe.app.renders import Renders
from steadyframe.errors import SteadyframeError
from steadyframe.models.spec import ModelSpec

_ADDRESS = "127.0.0.1"
_USUAL_PORT = 7860

_ROUTES = re.compile(
    r"/(|config|theme\.css|favicon\.ico|manifest\.json|(assets|static|previews|renders)/.+"
    r"|gradio_api/(run/\w+|upload|upload_progress|component_server/?))"
)
"""Gradio has many more, among them a proxy and one that serves files by their paths."""

_HEADERS = {
    # Gradio's own scripts are inline, and it evaluates those of custom components.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@contextmanager
def set_up(models: Sequence[ModelSpec], port: int | None) -> Iterator[tuple[str, Callable[[], None]]]:
    """The page's address, and a function that serves it until it is interrupted. Leaving stops every render."""
    named = {model.model: model for model in models}
    with (
        _listening(port) as listener,
        tempfile.TemporaryDirectory(prefix="steadyframe-", ignore_cleanup_errors=True) as name,
        closing(Renders(named)) as renders,
    ):
        scratch = Path(name).resolve()
        os.environ |= {"GRADIO_TEMP_DIR": str(scratch / "uploads"), "GRADIO_ANALYTICS_ENABLED": "False"}
        (scratch / "previews").mkdir()
        app = FastAPI(openapi_url=None)
        app.mount("/previews", StaticFiles(directory=scratch / "previews"))
        app.get("/renders/{name}")(lambda name: _download(renders.result(name), scratch))
        page = build_page(named, Previews(scratch / "previews"), renders, scratch / "uploads")
        off = {"ssr_mode": False, "mcp_server": False, "run_history": False, "enable_monitoring": False, "pwa": False}
        gr.mount_gradio_app(app, page, "/", footer_links=[], **off, **LOOK)
        config = uvicorn.Config(_guarded(app), log_level="error", ws="none", timeout_graceful_shutdown=1)
        yield f"http://{_ADDRESS}:{listener.getsockname()[1]}", lambda: uvicorn.Server(config).run([listener])


def _listening(port: int | None) -> socket.socket:
    try:
        return socket.create_server((_ADDRESS, _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listening(0)
        raise SteadyframeError(f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Try another.") from None


def _download(result: Path | None, scratch: Path) -> FileResponse:
    if result is None:
        raise HTTPException(404)
    if result.is_file():
        return FileResponse(result, filename=result.name)
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as file, zipfile.ZipFile(file, "w") as archive:
        for frame in sorted(result.iterdir()):
            if not frame.is_symlink():
                archive.write(frame, f"{result.name}/{frame.name}")
    return FileResponse(file.name, filename=f"{result.name}.zip", background=BackgroundTask(os.unlink, file.name))


def _guarded(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = app
        if scope["type"] == "http" and not _is_from_the_page(scope):
            answer = PlainTextResponse("steadyframe answers only its own page.", 403)
        elif scope["type"] == "http" and not _ROUTES.fullmatch(scope["path"]):
            answer = PlainTextResponse("Not found.", 404)
        await answer(scope, receive, with_headers)

    return guarded


def _is_from_the_page(scope: Scope) -> bool:
    """Another site can point its own name at 127.0.0.1, which the host shows, or send a request, which the rest do.

    It may only link to the page. A tunnel may change the port.
    """
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    is_a_link = (scope["method"], scope["path"], headers.get("sec-fetch-dest")) == ("GET", "/", "document")
    return (
        re.fullmatch(r"(127\.0\.0\.1|localhost)(:\d+)?", host) is not None
        and headers.get("origin") in (None, f"http://{host}")
        and (is_a_link or headers.get("sec-fetch-site") in (None, "none", "same-origin"))
    )
