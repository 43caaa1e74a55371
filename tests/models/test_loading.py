import pickle
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import steadyframe as sf
from steadyframe.models import load as loading
from steadyframe.models.formats.base import Loaded, ModelInfo
from tests import networks

FACTORY = f"{networks.__file__}:Aliasing"


def test_weights_saved_on_a_gpu_load_without_one(tmp_path):
    torch.save(networks.Aliasing().state_dict(), tmp_path / "cpu.pth")
    with zipfile.ZipFile(tmp_path / "cpu.pth") as old, zipfile.ZipFile(tmp_path / "gpu.pth", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"X\x03\x00\x00\x00cpu", b"X\x06\x00\x00\x00cuda:0"))
    assert b"cuda:0" in (tmp_path / "gpu.pth").read_bytes()
    assert sf.load(FACTORY, weights=tmp_path / "gpu.pth").network.tone.weight.device.type == "cpu"


@pytest.mark.parametrize("as_model", [False, True])
def test_a_pickle_that_needs_code_is_refused_and_not_run(tmp_path, as_model):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"model": Touches()}, path := tmp_path / "weights.pth")
    with pytest.raises(sf.SteadyframeError, match=r"needs code.*state_dict"):
        sf.load(path) if as_model else sf.load(FACTORY, weights=path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["a.pth", "a.safetensors", "a.pt2", "a.onnx"])
def test_a_damaged_file_is_named_and_left(tmp_path, name):
    torch.save(networks.Aliasing().state_dict(), path := tmp_path / name)
    path.write_bytes(content := path.read_bytes()[:900])
    with pytest.raises(sf.SteadyframeError, match=f"{name} is damaged"):
        sf.load(path) if path.suffix in (".pt2", ".onnx") else sf.load(FACTORY, weights=path)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (
            lambda: networks.Upscaler().state_dict(),
            r"Missing: texture\.0\.weight.*more\. Unexpected: detail\.0\.weight",
        ),
        (lambda: networks.Aliasing().state_dict() | {"tone.bias": torch.zeros(4)}, r"tone.bias is \(4,\) for \(3,\)"),
        (lambda: [1, 2], "holds no weights"),
    ],
)
def test_weights_that_do_not_fit_are_named(tmp_path, weights, message):
    torch.save(weights(), tmp_path / "weights.pth")
    with pytest.raises(sf.SteadyframeError, match=message):
        sf.load(FACTORY, weights=tmp_path / "weights.pth")


@pytest.mark.parametrize("in_package", [False, True])
def test_a_file_imports_its_neighbours(tmp_path, monkeypatch, in_package):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (folder := tmp_path / "their_project").mkdir()
    if in_package:
        (folder / "__init__.py").touch()
    (folder / "their_layers.py").write_text("from torch.nn import Conv2d")
    source = f"from {'.' * in_package}their_layers import Conv2d\nclass Net(Conv2d):\n"
    (folder / "model.py").write_text(source + "    def __init__(self): super().__init__(3, 3, 1)")
    network = sf.load(f"{folder}/model.py:Net").network
    assert type(pickle.loads(pickle.dumps(network))) is type(network)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("nowhere.py:net", "does not exist"),
        ("no.such.module:net", "no module"),
        (f"{networks.__file__}:Nothing", "It defines: Aliasing"),
        (networks.__file__, "Name the function"),
        ("torch.nn:Conv2d", "needs arguments"),
        ("pathlib:Path", "torch.nn.Module"),
    ],
)
def test_a_wrong_name_is_explained(spec, message):
    with pytest.raises(sf.SteadyframeError, match=message):
        sf.load(spec)


def test_the_older_weight_norm_is_copied():
    with pytest.warns(FutureWarning):
        network = torch.nn.utils.weight_norm(torch.nn.Conv2d(3, 3, 3, padding=1))
    model, image = sf.load(network), torch.rand(1, 3, 8, 8)
    torch.testing.assert_close(model(image), network(image))
    model(image).sum().backward()
    assert model.network.weight_g.grad is not None
    assert network.weight_g.grad is None


def test_a_new_format_is_one_entry(monkeypatch, tmp_path):
    def load(model, options):
        info = ModelInfo(origin=model, why_untrainable="It is only a number.")
        return Loaded(networks.Gain(float(model.removeprefix("gain "))), options.conventions, info)

    format = SimpleNamespace(detect=lambda model: str(model).startswith("gain "), load=load)
    monkeypatch.setattr(loading, "FORMATS", (format, *loading.FORMATS))
    assert sf.load("gain 0.25")(torch.ones(1, 3, 8, 8)).mean() == 0.25
    with pytest.raises(sf.SteadyframeError, match="only a number"):
        sf.save(sf.load("gain 0.25"), tmp_path / "weights.pth")


def test_broken_weights_are_not_saved(tmp_path):
    with pytest.raises(sf.SteadyframeError, match="gain"):
        sf.save(networks.Gain(float("nan")), tmp_path / "weights.pth")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("protocol", [4, 5])
def test_a_newer_pickle_protocol_is_named_with_the_way_out(tmp_path, protocol):
    torch.save(networks.Aliasing().state_dict(), path := tmp_path / "weights.pth", pickle_protocol=protocol)
    with pytest.raises(sf.SteadyframeError, match=f"pickle of protocol {protocol}.*torch.save"):
        sf.load(FACTORY, weights=path)


def test_pickle_protocol_3_loads_in_silence(tmp_path):
    torch.save(networks.Gain(0.5).state_dict(), path := tmp_path / "weights.pth", pickle_protocol=3)
    assert sf.load(networks.Gain(), weights=path).network.gain == 0.5
