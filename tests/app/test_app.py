"""What needs no browser."""

import shlex
import shutil
import sys
import time
from pathlib import Path

import pytest

from steadyframe import SteadyframeError
from steadyframe.app.renders import Renders
from steadyframe.app.settings import RenderSettings
from steadyframe.app.worker import run_once
from steadyframe.app.workspace import keep, readable
from steadyframe.models.spec import ModelSpec
from tests import networks
from tests.commands import steadyframe
from tests.footage import read_frames

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch, clip):
    shutil.copytree(clip, tmp_path / "start/frames")
    monkeypatch.chdir(tmp_path / "start")


def test_nothing_outside_the_folder_is_read_by_way_of_something_inside(tmp_path, clip):
    Path("frames/008.png").symlink_to(clip / "000.png")
    Path("linked").symlink_to(clip)
    Path("list.mp4").write_text("ffconcat version 1.0\nfile linked/000.png\n")
    for path in ("frames", "linked/000.png", "frames/../../start-too", tmp_path, "~", "list.mp4", "a\0.mp4"):
        with pytest.raises(SteadyframeError, match=r"outside|not a video|not a path"):
            readable(str(path))
    with pytest.raises(SteadyframeError, match="outside"):
        RenderSettings(clip="a.mp4", keys={"0": str(clip / "000.png")}).checked({})
    with pytest.raises(SteadyframeError, match="not dropped"):
        keep(str(clip / "000.png"), tmp_path / "uploads")


def test_a_path_may_be_whole_or_quoted_and_never_names_the_pipe():
    assert readable(f' "{Path.cwd() / "frames"}" ') == Path("frames")
    assert readable("-") == Path.cwd() / "-"


def test_a_dropped_file_replaces_no_other_and_is_kept_once(tmp_path):
    def drop(content):
        (upload := tmp_path / "a.mp4").write_text(content)
        return keep(str(upload), tmp_path)

    kept = [drop(content) for content in ("one", "two", "one")]
    assert [path.read_text() for path in kept] == ["one", "two", "one"]
    assert kept[0] == kept[2]


def test_only_a_model_from_the_command_line_runs_and_its_options_are_in_the_command():
    settings = RenderSettings(clip="frames", model=(name := f"{networks.__file__}:Gain"), fps="12,5", format="")
    with pytest.raises(SteadyframeError, match="did not start with"):
        settings.checked({})
    models = {name: ModelSpec(name, range="-1..1", bgr=True)}
    settings = settings.checked(models)
    settings.render(models, Path("called"), lambda progress: None)
    assert steadyframe(*shlex.split(settings.command(models, Path("typed")))[1:]).code == 0
    assert (read_frames(Path("called")) == read_frames(Path("typed"))).all()
    assert settings.command(models, Path("typed")).endswith("--fps 12.5 --range=-1..1 --bgr")


def test_a_stored_render_goes_on_and_stays_listed_when_the_app_starts_again():
    shutil.copytree(STORED / "app-render-1", "steadyframe-app/.renders")
    renders = Renders({})
    assert [(one["name"], one["state"]) for one in renders.for_the_page()] == [("frames-steady", "stopped")]
    assert renders.result("frames-steady") is None
    renders.go_on("frames-steady")
    while renders.for_the_page()[0]["state"] == "working":
        time.sleep(0.05)
    renders.close()

    renders = Renders({})
    assert len(read_frames(renders.result("frames-steady"))) == 8
    renders.forget("frames-steady")
    assert Renders({}).for_the_page() == []
    assert renders.output_for(RenderSettings(clip="frames", format="")).name == "frames-steady-2"


def test_a_worker_that_dies_says_so():
    with pytest.raises(SteadyframeError, match="ended without warning"):
        run_once(sys.exit)


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "gradio", None)
    finished = steadyframe("app")
    assert finished.code == 2
    assert "[app]" in finished.err


def test_a_missing_model_is_refused_at_the_start():
    finished = steadyframe("app", "gone.onnx")
    assert finished.code == 2
    assert "gone.onnx does not exist" in finished.err
