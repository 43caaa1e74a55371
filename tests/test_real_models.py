"""Public pretrained models, through the commands as their users would type them."""

import runpy

import pytest
import torch
from PIL import Image

from tests.commands import steadyframe
from tests.footage import read_frames

CONVENTIONS = {
    "mosaic": ["--range", "0..255", "--bgr"],
    "zero_dce": ["--output", "1"],
    "rlfn_x4": ["--range", "0..255"],
    "expandnet": ["--output-range", "linear"],
}
BRIEFLY = ["--steps", 2, "--alpha", 0.9, "--crop-px", 32, "--batch", 1, "--learning-rate", 1e-3]


@pytest.fixture(scope="module")
def small_bear(shared, tmp_path_factory):
    """Three frames at a third of their size, for the slower models."""
    folder = tmp_path_factory.mktemp("bear")
    for path in sorted((shared / "data/clips/bear").iterdir())[:3]:
        with Image.open(path) as frame:
            frame.reduce(3).save(folder / f"{path.stem}.png")
    return folder


def arguments(shared, name, weights=None):
    weights = weights or shared / f"models/{name}.pth"
    return [f"{shared}/models/networks.py:{name}", "--weights", weights, *CONVENTIONS[name]]


@pytest.mark.parametrize("name", CONVENTIONS)
def test_steadied_weights_load_into_the_original_network_and_run(name, shared, small_photos, clip, tmp_path):
    steady = tmp_path / "steady.pth"
    assert steadyframe("stabilize", *arguments(shared, name), small_photos, "-o", steady, *BRIEFLY).code == 0
    old, new = (torch.load(path, map_location="cpu") for path in (shared / f"models/{name}.pth", steady))
    runpy.run_path(shared / "models/networks.py")[name]().load_state_dict(new, strict=True)
    assert any(not torch.equal(old[key], new[key]) for key in old)
    rendered = steadyframe(
        "run", *arguments(shared, name, steady), clip, "-o", tmp_path / "out", "--end", 0.08, "--json"
    ).json
    assert (rendered["frames"], rendered["width"]) == (2, 384 if name == "rlfn_x4" else 96)


@pytest.mark.parametrize(
    ("name", "verdict"),
    [("mosaic", "flickers badly"), ("zero_dce", "hardly flickers"), ("expandnet", "hardly flickers")],
)
def test_the_verdict_on_real_footage(name, verdict, shared, small_bear):
    clip = shared / "data/clips/bear" if name == "mosaic" else small_bear
    measured = steadyframe("measure", *arguments(shared, name), clip, "--frames", 3, "--json")
    assert verdict in measured.json["verdict"]


@pytest.mark.parametrize("name", CONVENTIONS)
def test_it_exports_to_onnx(name, shared, tmp_path):
    exported = steadyframe("export", *arguments(shared, name), "-o", tmp_path / "model.onnx", "--json").json
    assert exported["largest_difference"] < 1e-3


@pytest.mark.filterwarnings("ignore:`torch.jit.load` is")  # spandrel tries that first on a .pt file
def test_a_spandrel_checkpoint_needs_no_code(shared, small_photos, clip, tmp_path):
    spandrel = pytest.importorskip("spandrel")
    original, steady = shared / "models/dctlsa_x2.pt", tmp_path / "steady.pt"
    assert steadyframe("stabilize", original, small_photos, "-o", steady, *BRIEFLY).code == 0
    measured = steadyframe("measure", steady, clip, "--baseline", original, "--frames", 2, "--json").json
    assert 30 < measured["comparison"]["psnr_db"] < 120
    assert steadyframe("run", steady, clip, "-o", tmp_path / "out", "--end", 0.04).code == 0
    first = torch.from_numpy(read_frames(clip)[:1]).permute(0, 3, 1, 2)
    expected = spandrel.ModelLoader().load_from_file(steady).eval()(first)[0].permute(1, 2, 0)
    torch.testing.assert_close(torch.from_numpy(read_frames(tmp_path / "out")[0]), expected, atol=1 / 255, rtol=0)
