"""Nothing of the user's is deleted or replaced without `force`, and with it only what the render replaces."""

import pytest

import steadyframe as sf
from steadyframe.storage import staged
from tests.footage import panning, write_frames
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
