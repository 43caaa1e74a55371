"""One conformance test for every way that a model can come in."""

import importlib.util
import itertools
import warnings

import pytest
import safetensors.torch
import torch

import steadyframe as sf
from steadyframe.models.export import export
from tests import networks

FACTORY = f"{networks.__file__}:Aliasing"


def tuned():
    """Weights that the factory does not start with."""
    network = networks.Aliasing().eval()
    network.tone.bias.data += 0.1
    return network


def weights_file(wrap=lambda weights: weights, name="weights.pth", spec=FACTORY):
    def write(folder):
        save = safetensors.torch.save_file if name.endswith("safetensors") else torch.save
        save(wrap(tuned().state_dict()), folder / name)
        return folder / name, lambda path: sf.load(spec, weights=path), tuned()

    return write


def exported(suffix):
    def write(folder):
        return export(sf.load(tuned()), folder / f"model{suffix}").path, sf.load, tuned()

    return write


def torchscript(trace):
    def write(folder):
        with warnings.catch_warnings(action="ignore"):
            script = torch.jit.trace(tuned(), torch.rand(1, 3, 32, 32)) if trace else torch.jit.script(tuned())
            script.save(folder / "model.pt")
        return folder / "model.pt", sf.load, tuned()

    return write


def known_to_spandrel(folder):
    if not importlib.util.find_spec("spandrel"):
        pytest.skip("spandrel is not installed: see make test-spandrel")
    import spandrel

    network = spandrel.architectures.Compact.Compact(num_feat=8, num_conv=2, upscale=2)
    torch.save({"params": network.state_dict()}, folder / "model.pth")
    return folder / "model.pth", sf.load, network


FORMATS = {
    "state dict": weights_file(),
    "module:factory": weights_file(spec="tests.networks:Aliasing"),
    "under state_dict": weights_file(lambda w: {"epoch": 7, "state_dict": w, "optimizer": {"step": torch.ones(1)}}),
    "under params": weights_file(lambda w: {"params": w}),
    "under params_ema": weights_file(lambda w: {"params": networks.Aliasing().state_dict(), "params_ema": w}),
    "under model, from DataParallel": weights_file(lambda w: {"model": {f"module.{k}": v for k, v in w.items()}}),
    "half": weights_file(lambda w: {k: v.half() if v.is_floating_point() else v for k, v in w.items()}),
    "safetensors": weights_file(name="weights.safetensors"),
    "pt2": exported(".pt2"),
    "scripted": torchscript(trace=False),
    "traced": torchscript(trace=True),
    "spandrel": known_to_spandrel,
    "onnx": exported(".onnx"),
}


def outline(content):
    if isinstance(content, dict):
        return [(key, outline(value)) for key, value in content.items()]
    return (content.shape, content.dtype) if isinstance(content, torch.Tensor) else content


@pytest.mark.parametrize("kind", FORMATS)
def test_it_loads_runs_trains_and_saves(kind, tmp_path, clip):
    """Files of weights differ only in how they are read and written, so for most a nudge stands in for training."""
    path, load, network = FORMATS[kind](tmp_path)
    model, image, original_bytes = load(path), torch.rand(2, 3, 36, 52), path.read_bytes()
    torch.testing.assert_close(model(image), network(image), atol=0.01 if kind == "half" else 1e-4, rtol=0)
    if is_whole := kind in ("state dict", "pt2", "scripted", "traced", "spandrel", "onnx"):
        assert sf.measure(model, clip, frames=2).model.warping_error > 0
        assert sf.run(model, clip, tmp_path / "frames").frames == 8
    if kind == "onnx":
        with pytest.raises(sf.SteadyframeError, match=r"frozen graph.*smooth="):
            sf.stabilize(model, clip, steps=1)
        with pytest.raises(sf.SteadyframeError, match="frozen graph"):
            export(model, tmp_path / "again.safetensors")
        return

    steady = sf.stabilize(model, clip, steps=3, alpha=0.9, crop_px=32, learning_rate=0.02) if is_whole else load(path)
    if not is_whole:
        steady.network.tone.bias.data += 0.05
    sf.save(steady, saved := tmp_path / f"steady{path.suffix}")
    assert (steady(image) - model(image)).abs().max() > 0.002
    torch.testing.assert_close(load(saved)(image), steady(image), atol=0.01 if kind == "half" else 1e-5, rtol=0)
    assert path.read_bytes() == original_bytes
    if path.suffix == ".pth":
        assert outline(torch.load(saved)) == outline(torch.load(path))


ENTRIES_IN_ORDER = {
    "spandrel": ["model_state_dict", "state_dict", "params_ema", "params-ema", "params", "model", "net", "generator"],
    "code": ["params_ema", "state_dict", "params", "model", "generator"],  # as in 0.1.0, whose files must open alike
}


@pytest.mark.parametrize(
    ("by", "read", "unread"),
    [(by, *pair) for by, entries in ENTRIES_IN_ORDER.items() for pair in itertools.pairwise(entries)],
)
def test_new_weights_go_to_the_entry_that_is_read(by, read, unread, tmp_path):
    network = known_to_spandrel(tmp_path)[2] if by == "spandrel" else networks.Upscaler()
    weights = network.state_dict()
    others = {name: 2 * weight for name, weight in weights.items()}
    torch.save({unread: others, read: weights}, old := tmp_path / "old.pth")
    model = sf.load(old) if by == "spandrel" else sf.load(network, weights=old)
    for weight in model.parameters():
        weight.data += 1
    sf.save(model, new := tmp_path / "new.pth")

    trained = {name: weight + 1 for name, weight in weights.items()}
    torch.testing.assert_close(torch.load(new), {unread: others, read: trained})
    if by == "spandrel":
        import spandrel

        torch.testing.assert_close(spandrel.ModelLoader().load_from_file(new).model.state_dict(), trained)
