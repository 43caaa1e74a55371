"""Nothing of the user's is deleted or replaced without `force`, and with it only what the render replaces."""

import errno
import os
import subprocess
from pathlib import Path

import pytest

import steadyframe as sf
from steadyframe.storage import move_into_place, staged
from tests.commands import command_line, steadyframe
from tests.footage import panning, write_frames
from tests.killing import stopped
from tests.networks import Gain


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def saving(*paths):
    def on_progress(_):
        for path in paths:
            path.parent.mkdir(exist_ok=True)
            path.write_text("mine")

    return on_progress


def test_files_saved_into_the_output_or_the_work_folder_during_a_render_stay(clip, tmp_path):
    mine = [tmp_path / "out/notes.txt", tmp_path / "out.partial/notes.txt"]
    sf.run(Gain(), clip, tmp_path / "out", on_progress=saving(*mine))
    assert names_in(tmp_path / "out") == [*names_in(clip), "notes.txt"]
    assert names_in(tmp_path / "out.partial") == ["notes.txt"]


@pytest.mark.parametrize(("output", "taken"), [("out.mp4", "out.mp4"), ("out", "out/003.png")])
def test_a_file_that_takes_the_outputs_name_stays_and_so_does_the_render(clip, tmp_path, output, taken):
    with pytest.raises(sf.SteadyframeError, match="appeared during the work"):
        sf.run(Gain(), clip, tmp_path / output, on_progress=saving(tmp_path / taken))
    assert (tmp_path / taken).read_text() == "mine"
    assert sf.run(Gain(), clip, tmp_path / output, force=True).resumed == 8
    assert names_in(tmp_path) == [output]


def test_two_renders_cannot_claim_one_output(clip, tmp_path):
    refusals = []

    def render_again(_):
        with pytest.raises(sf.SteadyframeError) as refusal:
            sf.run(Gain(), clip, tmp_path / "out.mp4", force=True)
        refusals.append(refusal)

    assert sf.run(Gain(), clip, tmp_path / "out.mp4", end=0.08, on_progress=render_again).frames == 2
    assert refusals[0].match("Another render is writing")
    assert names_in(tmp_path) == ["out.mp4"]


def test_force_replaces_this_renders_names_and_nothing_else(clip, tmp_path):
    out = write_frames(tmp_path / "out", panning(12))
    saving(out / "thesis.txt", out / "2024.png")(None)
    with pytest.raises(sf.SteadyframeError, match="already exists"):
        sf.run(Gain(), clip, out)
    with pytest.warns(sf.SteadyframeWarning, match="not from this render"):
        sf.run(Gain(), clip, out, end=0.1, force=True)
    assert len(names_in(out)) == 14
    with pytest.warns(sf.SteadyframeWarning, match=r"not from this render: 008\.png"):
        sf.run(Gain(), clip, out, force=True)
    assert names_in(out) == [*(f"{index:03}.png" for index in range(12)), "2024.png", "thesis.txt"]
    with pytest.raises(sf.SteadyframeError, match="would overwrite the input"):
        sf.run(Gain(), clip, clip, force=True)


def test_any_other_output_leaves_what_appeared_meanwhile(tmp_path):
    with staged(tmp_path / "demo") as draft:
        saving(draft / "report.html", tmp_path / "demo/notes.txt")(None)
    assert names_in(tmp_path / "demo") == ["notes.txt", "report.html"]

    def export():
        with staged(tmp_path / "net.onnx") as draft:
            draft.write_text("ours")
            saving(tmp_path / "net.onnx")(None)

    with pytest.raises(sf.SteadyframeError, match=r"appeared during the work.*net-1\.onnx"):
        export()
    assert [(tmp_path / name).read_text() for name in ("net.onnx", "net-1.onnx")] == ["mine", "ours"]


def test_a_name_with_a_dot_is_a_folder_if_it_exists_or_ends_in_a_slash(clip, tmp_path):
    (tmp_path / "shot.v2").mkdir()
    for name in ("shot.v2", "shot.v3/"):
        assert steadyframe("deflicker", clip, "-o", f"{tmp_path}/{name}", "--smooth", 0).code == 0
        assert names_in(tmp_path / name) == names_in(clip)
    assert "end it in a slash" in steadyframe("deflicker", clip, "-o", tmp_path / "shot.v4").err


def test_a_folder_that_is_a_disk_of_its_own_holds_its_work_folder(clip, tmp_path, monkeypatch):
    (out := tmp_path / "out/lost+found").mkdir(parents=True)
    monkeypatch.setattr("os.path.ismount", lambda path: path == out.parent)
    stopped(Gain(), clip, out.parent, 5)
    assert names_in(tmp_path) == ["out"]
    assert sf.run(Gain(), clip, out.parent).resumed == 5
    assert names_in(out.parent) == [*names_in(clip), "lost+found"]


def test_a_file_is_replaced_whole_even_from_another_disk(tmp_path, monkeypatch):
    def replace(self, target, replace=Path.replace):
        if self.parent.name == "far":
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return replace(self, target)

    saving(old := tmp_path / "result", new := tmp_path / "far/result")(None)
    new.write_text("ours")
    monkeypatch.setattr(Path, "replace", replace)
    with old.open() as being_read:
        move_into_place({new: old}, force=True)
        assert (being_read.read(), old.read_text(), new.exists()) == ("mine", "ours", False)


def test_a_name_that_the_terminal_cannot_spell_is_escaped(clip, tmp_path):
    words = command_line("deflicker", clip, "-o", tmp_path / "映像", "--smooth", 0)
    done = subprocess.run(words, capture_output=True, check=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert b"\\u6620\\u50cf" in done.stdout
