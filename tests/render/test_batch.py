"""Many clips in one command."""

import numpy as np
import pytest

import steadyframe as sf
from steadyframe.models.spec import ModelSpec
from tests.commands import steadyframe
from tests.filtering import pumping, toned
from tests.footage import panning, read_frames, write_frames
from tests.killing import stopped
from tests.networks import Gain

FRAMES = {
    name: panning(6, photo, 32, 48) for name, photo in {"a": "astronaut", "b {0}": "coffee", "c": "rocket"}.items()
}


@pytest.fixture
def clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    return [write_frames(tmp_path / "in" / name, frames) for name, frames in FRAMES.items()]


def test_the_model_loads_once_and_a_broken_clip_stops_no_other(clips, tmp_path, monkeypatch):
    loads, load = [], ModelSpec.load
    monkeypatch.setattr(ModelSpec, "load", lambda spec, *rest: loads.append(spec) or load(spec, *rest))
    (tmp_path / "broken.mp4").write_text("no video")
    finished = steadyframe("run", "torch.nn:Identity", clips[0], "broken.mp4", *clips[1:], "-o", "out/{name}")
    assert (finished.code, len(loads)) == (2, 1)
    assert "1 of 4 clips failed, and 3 are done.\n  broken.mp4: " in finished.err
    for clip in clips:
        np.testing.assert_array_equal(read_frames(tmp_path / "out" / clip.name), read_frames(clip))


@pytest.mark.parametrize("suffix", ["", ".mp4"])
def test_the_same_call_skips_what_is_done_and_resumes_the_rest(clips, suffix):
    sf.run(Gain(), clips[0], f"out/a{suffix}")
    stopped(Gain(), clips[1], f"out/b {{0}}{suffix}", 4)
    tasks = set()
    result = sf.run(Gain(), clips, "out/{name}" + suffix, on_progress=lambda progress: tasks.add(progress.task))
    assert result.skipped == (f"out/a{suffix}",)
    assert [one.resumed for one in result.rendered] == [4, 0]
    assert tasks == {"Running b {0} (1 of 2)", "Running c (2 of 2)"}
    assert len(sf.run(Gain(), clips, "out/{name}" + suffix, force=True).rendered) == 3


def test_each_clip_finds_its_source_and_its_report_by_name(clips, tmp_path):
    (tmp_path / "made").mkdir()
    made = [write_frames(tmp_path / "made" / name, pumping(toned(frames))) for name, frames in FRAMES.items()]
    options = "-o", "out/{name}", "--source", "in/{name}", "--report", "{name}.html", "--json"
    assert len(steadyframe("deflicker", *made[:2], *options).json["rendered"]) == 2
    sf.deflicker(clips[1], made[1], "alone")
    np.testing.assert_array_equal(read_frames(tmp_path / "out/b {0}"), read_frames(tmp_path / "alone"))
    assert (tmp_path / "b {0}.html").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("in/a in/c A.mkv -o out/{name}.mp4", "would both be written to"),
        ("in/a in/c -o in/{name}", "would overwrite the input"),
        ("in/a in/c -o out.mp4", "put {name} in the output"),
        ("in/a - -o out/{name}.mp4", "clips that have names"),
        ("in/a in/c -o out/{name}.mp4 --codec prores", "--codec is"),
        ("in/a in/c -o out/{name}.mp4 --workers 0", "--workers is"),
    ],
)
def test_mistakes_are_refused_before_any_work(clips, tmp_path, arguments, words):
    finished = steadyframe("run", "torch.nn:Identity", *arguments.split())
    assert (finished.code, words in finished.err, "clips failed" in finished.err) == (2, True, False)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
