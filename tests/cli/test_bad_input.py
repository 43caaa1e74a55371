import pytest
import torch

from tests import networks
from tests.commands import steadyframe

CASES = {
    "measure MODEL nowhere": "nowhere does not exist",
    "measure MODEL empty": "empty holds no images",
    "measure MODEL text.mp4": "text.mp4",
    "measure MODEL CLIP --frames 1": "--frames is 1",
    "measure MODEL CLIP --range 0..100": "--range is '0..100'",
    "measure MODEL CLIP --device abacus": "no device 'abacus'",
    "measure MODEL CLIP --report taken.html": "--force",
    "measure MODEL CLIP --weights other.pth": "other.pth",
    "measure MODEL CLIP --baseline text.mp4": "text.mp4",
    "measure missing.py:net CLIP": "missing.py does not exist",
    "stabilize MODEL empty -o out.pth": "empty holds no images",
    "stabilize MODEL PHOTOS -o other.pth": "--force",
    "stabilize MODEL PHOTOS -o text.mp4/out.pth": "Cannot write",
    "stabilize MODEL PHOTOS -o out.mp4": "out.mp4 will not do",
    "stabilize MODEL PHOTOS -o WEIGHTS --force": "would overwrite the input",
    "stabilize MODEL PHOTOS -o out.pth --alpha 1.5": "--alpha is 1.5",
    "stabilize MODEL PHOTOS -o out.pth --keep-detail 80": "--keep-detail is 80",
    "stabilize MODEL PHOTOS -o out.pth --minutes nan": "--minutes is nan",
    "stabilize MODEL PHOTOS -o out.pth --steps 5 --minutes 1": "Choose one",
    "stabilize MODEL PHOTOS -o out.pth --regularizer tv": "sparse-jacobian",
    "stabilize MODEL PHOTOS -o out.pth --zoom 1.03": "0.03 means",
    "stabilize MODEL PHOTOS -o out.pth --clip text.mp4": "text.mp4",
    "stabilize MODEL PHOTOS -o out.pth --targets nowhere": "nowhere does not exist",
    "run MODEL text.mp4 -o out.mp4": "text.mp4",
    "run MODEL CLIP -o text.mp4": "--force",
    "run MODEL CLIP -o out.mp4 --smooth 3": "--smooth is 3",
    "run MODEL CLIP -o out.mp4 --codec gif": "h264",
    "run MODEL CLIP -o out.mp4 --tile 0": "--tile is 0",
    "deflicker CLIP empty -o out.mp4": "empty holds no frames",
    "export MODEL -o out.tflite": ".onnx",
    "sweep MODEL PHOTOS -o out --alphas 0.5 2": "--alphas is 2.0",
    "sweep MODEL PHOTOS -o out --alphas high": "--alphas holds 'high'",
    "sweep MODEL PHOTOS -o out --seeds 0": "--seeds is 0",
    "sweep MODEL PHOTOS -o out --workers 2 --scheduler x": "Both --workers and --scheduler",
    "sweep MODEL PHOTOS -o .": "holds other files",
    "reproduce mnist -o out": "colorization, hdr",
    "reproduce edges -o out --scale huge": "smoke, small, paper",
    "reproduce cifar -o out": "needs --data",
    "reproduce cifar -o out --data PHOTOS": "data_batch_1.bin",
    "reproduce gestures -o out --data PHOTOS": "Cambridge layout",
    "reproduce hdr -o out --data PHOTOS": ".exr",
    "reproduce colorization -o out --data empty": "too few images",
    "demo -o . --force": "holds more than an earlier demo",
}


@pytest.mark.parametrize(("line", "cause"), CASES.items())
def test_a_mistake_exits_with_2_and_one_message(line, cause, aliasing, photos, clip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "text.mp4").write_text("no video")
    (tmp_path / "taken.html").write_text("mine")
    torch.save(networks.Upscaler().state_dict(), "other.pth")
    files = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    words = {"MODEL": aliasing, "PHOTOS": [photos], "CLIP": [clip], "WEIGHTS": aliasing[-1:]}

    finished = steadyframe(*(part for word in line.split() for part in words.get(word, [word])))

    assert (finished.code, finished.out) == (2, "")
    assert finished.err.startswith("error: ")
    assert finished.err.count("\n") == 1
    assert cause in finished.err
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == files


def test_a_missing_argument_is_named():
    finished = steadyframe("run", "-o", "out.mp4")
    assert finished.code == 2
    assert "missing argument 'model'" in finished.err.lower()


def test_an_error_in_the_users_model_comes_out_intact(clip):
    with pytest.raises(KeyError, match="the user's own mistake"):
        steadyframe("measure", f"{networks.__file__}:Broken", clip)


def test_markup_in_a_name_stays_text(aliasing):
    assert "[red]x[/] \\x1b[2J does not exist" in steadyframe("measure", *aliasing, "[red]x[/] \x1b[2J").err
