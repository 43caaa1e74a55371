"""One app, started as a user starts it, and one browser."""

import base64
import http.client
import http.server
import io
import re
import shlex
import shutil
import subprocess
import threading
import zipfile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import av
import numpy as np
import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.commands import command_line, steadyframe
from tests.ffmpeg import ffmpeg, needs_ffmpeg
from tests.footage import panning, psnr, write_frames

pytestmark = needs_ffmpeg

PATIENCE_MS = 180_000
ODD_NAME = "-<img src=x onerror=alert(1)> ${alert(2)} {{7}} {name} $(touch ran) `touch ran` 'a\";.mp4"
MODEL = """
import pathlib, time

def left_half(image):
    if pathlib.Path("slowly").exists():
        time.sleep(0.3)
    matte = image.convert("L").point(lambda _: 0)
    matte.paste(255, (0, 0, image.width // 2, image.height))
    return matte
"""


class App(NamedTuple):
    url: str
    folder: Path
    process: subprocess.Popen


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    outside = tmp_path_factory.mktemp("app")
    (folder := outside / "start").mkdir()
    steady = panning(24)
    write_frames(folder / "frames", steady)
    write_frames(folder / "flickering", steady * np.resize([1, 0.75], 24)[:, None, None, None])
    ffmpeg("-i", folder / "frames/%03d.png", "-crf", 0, folder / "source.mp4")
    ffmpeg("-i", folder / "flickering/%03d.png", "-crf", 0, folder / "flicker.mp4")
    ffmpeg("-r", 5, "-i", folder / "flickering/%03d.png", "-crf", 0, folder / "slow.mp4")
    ffmpeg("-f", "lavfi", "-i", "testsrc2=64x48:5,hue=s=0", "-frames:v", 200, "-crf", 0, folder / "long.mp4")
    for copy in (folder / ODD_NAME, outside / "private.mp4"):
        shutil.copy(folder / "flicker.mp4", copy)
    (folder / "link.mp4").symlink_to(outside / "private.mp4")
    (folder / "tool.py").write_text(MODEL)
    arguments = command_line("app", "tool.py:left_half", "--port", 0)
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield App(re.search(r"http://\S+", process.stdout.readline())[0], folder, process)
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("chromium is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        # With reduced motion, the player starts paused.
        context = playwright.chromium.launch(executable_path=chromium).new_context(reduced_motion="reduce")
        context.set_default_timeout(PATIENCE_MS)
        yield context
    expect.set_options(timeout=None)


@pytest.fixture
def new_tab(app, browser):
    """Every test also checks that no script fails or is slipped in, and that the page asks nothing of another host."""
    trouble, pages, own = [], [], (app.url + "/", "data:", "blob:")

    def new_tab(*, with_model=False):
        pages.append(page := browser.new_page())
        page.on("pageerror", trouble.append)
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(own) or trouble.append(request.url))
        page.on("console", lambda line: "Content Security Policy" in line.text and trouble.append(line.text))
        page.goto(app.url)
        page.wait_for_function("sessionStorage.controls")
        if not with_model:
            page.get_by_label("None: filter the clip itself").check()
        return page

    yield new_tab
    for page in pages:
        page.close()
    assert not trouble


def part(within, name):
    return within.locator(f"[data-part={name}]")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def type_path(page, label, path):
    box = page.get_by_role("textbox", name=re.compile(f"^{label}"))
    box.fill(str(path))
    box.press("Enter")


def set_slider(page, label, value):
    page.get_by_label(f"number input for {label}").fill(str(value))


def wait_for_preview(page, name, strength=0.8):
    player = page.locator("#player")
    expect(part(player, "name")).to_have_text(name)
    expect(part(player, "after")).to_have_text(f"After, at {strength}")
    expect(part(player, "busy")).to_be_hidden()
    expect(part(player, "picture")).to_be_visible()


def canvas(page, name):
    png = base64.b64decode(part(page, name).evaluate("canvas => canvas.toDataURL()").partition(",")[2])
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB")) / 255


def flicker(frames):
    return np.abs(np.diff([frame.mean() for frame in frames])).mean()


def frames_in(video, form="rgb24"):
    with av.open(video) as container:
        return np.stack([frame.to_ndarray(format=form) for frame in container.decode(video=0)]) / 255


def render(page, output):
    """Returns the render's row, and the command that the page showed for it."""
    expect(command := page.locator("#command textarea")).to_have_value(re.compile(re.escape(output)))
    shown = command.input_value()
    button(page, "Render the whole clip").click()
    return page.locator(f"#renders [data-name='{output}']"), shown


def downloaded(page, control):
    with page.expect_download() as download:
        control.click()
    return download.value.path()


def test_a_dropped_pair_is_previewed_tuned_and_rendered_as_its_command_would(app, new_tab, monkeypatch):
    page = new_tab()
    page.locator("#drop-source input").set_input_files(app.folder / "source.mp4")
    expect(page.get_by_role("textbox", name=re.compile("^Source"))).to_have_value(re.compile("source.mp4"))
    carry = """bytes => {
        const carried = new DataTransfer();
        carried.items.add(new File([new Uint8Array(bytes)], "flicker.mp4"));
        return carried;
    }"""
    carried = page.evaluate_handle(carry, list((app.folder / "flicker.mp4").read_bytes()))
    part(page, "empty").dispatch_event("drop", {"dataTransfer": carried})
    wait_for_preview(page, "flicker.mp4")
    expect(page.get_by_label("Steady fine texture")).to_be_hidden()
    expect(part(page, "finding")).to_contain_text("picture")
    assert flicker(canvas(page, "sliceAfter")) < flicker(canvas(page, "sliceBefore")) / 5

    given = frames_in(app.folder / "flicker.mp4")
    page.get_by_label("Frame", exact=True).fill("11")
    page.get_by_label("Wipe").press("End")
    assert psnr(before := canvas(page, "picture"), given[11]) > 33
    page.get_by_label("Wipe").press("Home")
    assert canvas(page, "picture").mean() > 1.1 * before.mean()

    page.get_by_label("Frame", exact=True).fill("23")
    button(page, "Play").press("Enter")
    page.wait_for_function("document.querySelector('[data-part=position]').value < 23")
    button(page, "Pause").press("Enter")

    set_slider(page, "Strength", 0)
    wait_for_preview(page, "flicker.mp4", 0)
    assert psnr(canvas(page, "sliceAfter"), canvas(page, "sliceBefore")) > 40
    set_slider(page, "Strength", 0.9)
    wait_for_preview(page, "flicker.mp4", 0.9)

    row, command = render(page, "flicker-steady.mp4")
    result = frames_in(downloaded(page, row.get_by_role("link", name="Download")))
    assert result.shape == given.shape
    assert flicker(result) < flicker(given) / 5
    assert psnr(canvas(page, "sliceAfter"), result[:, 32]) > 30
    monkeypatch.chdir(app.folder)
    assert steadyframe(*shlex.split(command)[1:], "-o", "by-hand.mp4").code == 0
    assert command.endswith("--smooth 0.9")
    assert psnr(frames_in("by-hand.mp4"), result) > 38  # x264 does not repeat itself exactly
    expect(page.locator("#command textarea")).to_have_value(re.compile("flicker-steady-2.mp4"))

    page.set_viewport_size({"width": 380, "height": 800})
    page.wait_for_function("document.documentElement.scrollWidth <= 380")


def test_a_key_is_saved_painted_and_loaded_back_and_outlasts_a_reload(app, new_tab, tmp_path):
    page = new_tab()
    type_path(page, "Source", "frames")
    type_path(page, "Clip", "flickering")
    wait_for_preview(page, "flickering")
    page.get_by_label("Frame", exact=True).fill("6")
    button(page, "Mark this frame as a key").click()
    saved = np.asarray(Image.open(downloaded(page, button(page, "Save to paint"))))
    assert np.array_equal(saved, Image.open(app.folder / "flickering/006.png").convert("RGB"))

    Image.fromarray(painting := saved[..., ::-1]).save(tmp_path / "blue.png")
    with page.expect_file_chooser() as chooser:
        button(page, "Load painting").click()
    chooser.value.set_files(tmp_path / "blue.png")
    page.get_by_label("Folder of frames", exact=True).check()
    expect(page.locator("#command textarea")).to_have_value(re.compile(r"steady --smooth 0.8 --key 6=\S+blue.png"))

    page.reload()
    wait_for_preview(page, "flickering")
    expect(page.locator("#keys li")).to_contain_text("blue.png")
    red, _, blue = canvas(page, "sliceAfter").mean((0, 1))
    assert blue > red
    row, _ = render(page, "flickering-steady")
    with zipfile.ZipFile(downloaded(page, row.get_by_role("link", name="Download"))) as archive:
        frames = [np.asarray(Image.open(io.BytesIO(archive.read(name)))) for name in archive.namelist()]
    assert len(frames) == 24
    assert psnr(frames[6] / 255, painting / 255) > 35

    button(page.locator("#keys"), "Remove").click()
    expect(page.locator("#command textarea")).not_to_have_value(re.compile("--key"))


def test_a_models_cutout_is_cancelled_and_goes_on_beside_another_tab(app, new_tab):
    page = new_tab(with_model=True)
    type_path(page, "Clip", "long.mp4")
    page.get_by_label("Cut out the source").check()
    set_slider(page, "Strength", 0)
    wait_for_preview(page, "long.mp4", 0)
    shown, given = canvas(page, "picture"), frames_in(app.folder / "long.mp4")
    assert psnr(shown[:, :28], given[0, :, :28]) > 28
    assert np.abs(shown[:, 36:] - 0.7).max() < 0.2  # the chequered ground

    (app.folder / "slowly").touch()
    row, command = render(page, "long-steady.mov")
    assert (
        command == "steadyframe run tool.py:left_half long.mp4 -o steadyframe-app/long-steady.mov --smooth 0 --cutout"
    )
    expect(part(row, "state")).to_have_text(re.compile(r"frame \d+ of 200, \d+ (s|min) left"))
    button(row, "Cancel").click()
    expect(part(row, "state")).to_contain_text("Stopped")

    other = new_tab()
    type_path(other, "Clip", "slow.mp4")
    wait_for_preview(other, "slow.mp4")
    set_slider(other, "Preview from second", 1.4)
    expect(part(other.locator("#player"), "frame")).to_have_text("Frame 7")
    button(other.locator("#renders [data-name='long-steady.mov']"), "Go on").click()
    expect(button(row, "Cancel")).to_be_visible()
    other.close()
    (app.folder / "slowly").unlink()

    wait_for_preview(page, "long.mp4", 0)
    expect(part(row, "summary")).to_contain_text("of them from an earlier run")
    result = frames_in(downloaded(page, row.get_by_role("link", name="Download")), "rgba")
    assert psnr(result[..., :28, :3], given[..., :28, :]) > 28
    assert (result[..., :28, 3].min(), result[..., 36:, 3].max()) == (1, 0)


def test_the_sample_is_one_click_away(new_tab):
    page = new_tab()
    button(page, "Try the sample").click()
    wait_for_preview(page, "coffee-as-glass.mp4")
    before, after = (np.abs(np.diff(canvas(page, name), axis=0)).mean() for name in ("sliceBefore", "sliceAfter"))
    assert after < 0.7 * before


def test_mistakes_and_warnings_are_put_in_words_and_names_stay_text(app, new_tab):
    page = new_tab()
    error = part(page.locator("#player"), "error")
    for path in ("../private.mp4", app.folder.parent / "private.mp4", "link.mp4"):
        type_path(page, "Clip", path)
        expect(error).to_contain_text(f"{path} lies outside")
    page.locator("#drop-clip input").set_input_files(app.folder / "tool.py")
    expect(part(page, "refusal")).to_contain_text("tool.py is not a video")
    type_path(page, "Clip", "<b>gone.mp4")
    expect(error).to_contain_text("<b>gone.mp4 does not exist")

    ffmpeg("-i", app.folder / "source.mp4", "-frames:v", 22, "-crf", 0, app.folder / "short.mp4")
    type_path(page, "Source", "short.mp4")
    type_path(page, "Clip", ODD_NAME)
    wait_for_preview(page, ODD_NAME)
    expect(page.locator("#player .warning")).to_contain_text(f"{ODD_NAME} has 24. The last 2 are left out.")
    expect(box := page.locator("#command textarea")).to_have_value(plain := re.compile(r"img-src-[\w-]+-steady.mp4"))
    row, command = render(page, plain.search(box.input_value())[0])
    expect(part(row, "state")).to_have_text("Done")
    expect(row.locator(".warning")).to_contain_text(ODD_NAME)
    script = f'steadyframe() {{ printf "%s\\n" "$@"; }}; {command}'
    words = subprocess.check_output(["sh", "-c", script], cwd=app.folder, text=True).splitlines()
    assert words[:3] == ["deflicker", "short.mp4", str(app.folder / ODD_NAME)]
    assert not (app.folder / "ran").exists()

    set_slider(page, "Strength", 7)
    expect(error).to_have_text("The strength is 7, but it must be from 0 to 1.")


def status_of(app, path, method="GET", **headers):
    connection = http.client.HTTPConnection(urlsplit(app.url).netloc)
    try:
        connection.request(method, path, headers=headers)
        return connection.getresponse().status
    finally:
        connection.close()


def test_it_listens_on_loopback_and_answers_only_to_its_own_name(app):
    port = urlsplit(app.url).port
    assert {one.laddr.ip for one in psutil.Process(app.process.pid).net_connections()} == {"127.0.0.1"}
    assert status_of(app, "/config", Host=f"localhost:{port}", Origin=f"http://localhost:{port}") == 200
    for host in ("example.test", f"example.test:{port}", f"localhost.example.test:{port}"):
        assert status_of(app, "/config", Host=host, Origin=f"http://{host}") == 403
    for origin in ("http://example.test", "null", "http://127.0.0.1:1"):
        assert status_of(app, "/gradio_api/upload", "POST", Origin=origin) == 403


def test_it_serves_no_file_but_its_own(app):
    (app.folder / "steadyframe-app").mkdir(exist_ok=True)
    shutil.copy(secret := app.folder / "source.mp4", app.folder / "steadyframe-app/other.mp4")
    paths = ["/source.mp4", "/renders/other.mp4", "/renders/..%2Fsource.mp4", "/gradio_api/file=source.mp4"]
    paths += [f"/gradio_api/file={secret}", f"/static/{secret}"]
    paths += [f"/{route}/{'../' * 12}{secret}" for route in ("previews", "assets", "static", "renders")]
    assert {status_of(app, path) for path in paths} <= {403, 404}


def test_another_page_can_link_to_it_but_not_read_frame_or_drive_it(app, browser):
    class Other(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n" + html.encode())

    html = f"""<a href="{app.url}">link</a><iframe src="{app.url}/"></iframe>
        <form method="post" action="{app.url}/gradio_api/upload"><button>send</button></form>"""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Other) as other, browser.new_page() as page:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        try:
            page.goto(address := f"http://127.0.0.1:{other.server_port}")
            assert "gradio" not in page.frames[1].content()
            assert page.evaluate(f"fetch('{app.url}/config').then(() => 'read', () => 'refused')") == "refused"
            for control, status in ((button(page, "send"), 403), (page.get_by_role("link"), 200)):
                page.goto(address)
                with page.expect_navigation(wait_until="commit") as answer:
                    control.click()
                assert answer.value.status == status
        finally:
            other.shutdown()
