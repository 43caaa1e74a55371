"""Every command on a device that is not the CPU. `there` calls a function in a process that has the stand-in."""

import copy
import multiprocessing
import shutil
import warnings
from concurrent.futures import ProcessPoolExecutor
from importlib import resources
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import steadyframe as sf
from steadyframe.demo.demo import run_demo
from steadyframe.experiments.reproduce import EXPERIMENTS
from steadyframe.models.export import export
from steadyframe.progress import ignore
from tests import maps, networks, stand_in
from tests.commands import steadyframe
from tests.experiments.writers import write_cifar, write_digits, write_membranes
from tests.footage import read_frames
from tests.steerable.test_on_gpu import LAYERS, output_and_gradients

SHORT = ["--steps", 2, "--crop-px", 32, "--batch", 2]
WRITERS_OF_DATA = {"cifar": write_cifar, "digits": write_digits, "membranes": write_membranes, "zoom": write_membranes}
"""For the experiments that cannot run without --data."""


def _prepare():
    stand_in.install()
    warnings.simplefilter("error")


def _counted(function, *arguments):
    stand_in.CALLS.clear()
    return function(*arguments), set(stand_in.CALLS)


@pytest.fixture(scope="module")
def lacking_on_apple():
    """The operators for which torch's own table names no kernel on MPS. Macs are held to torch 2.13 for its sake."""
    if torch.__version__ < "2.13":
        return set()
    text = (resources.files("torchgen") / "packaged/ATen/native/native_functions.yaml").read_text()
    entries = {entry["func"].partition("(")[0]: entry for entry in yaml.load(text, yaml.CSafeLoader)}

    def is_lacking(entry):
        entry = entries.get(entry.get("structured_delegate"), entry)
        backends = ", ".join(entry.get("dispatch", ())).split(", ")
        return "CPU" in backends and "MPS" not in backends

    return {f"aten::{name}" for name, entry in entries.items() if is_lacking(entry)}


@pytest.fixture(scope="module")
def there(lacking_on_apple):
    def call(function, *arguments, uses="aten::_convolution"):
        result, operators = pool.submit(_counted, function, *arguments).result()
        assert getattr(result, "code", 0) == 0, result.err
        assert uses in operators if uses else not operators
        assert sorted(operators & lacking_on_apple) == []
        return result

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare) as pool:
        yield call


def _refusals():
    image = torch.rand(3).to(stand_in.NAME)
    for mistake in (lambda: image + torch.rand(3), image.numpy, image.double):
        with pytest.raises((RuntimeError, TypeError)):
            mistake()
    return (image + torch.tensor(1.0) - image).tolist()


def test_the_stand_in_refuses_what_a_gpu_would(there):
    assert there(_refusals, uses="aten::add.Tensor") == pytest.approx([1, 1, 1])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """One network in each kind of file, made on the CPU."""
    folder, network = tmp_path_factory.mktemp("models"), networks.Recording().eval()
    with warnings.catch_warnings(action="ignore"):
        torch.jit.trace(network, torch.rand(1, 3, 32, 32)).save(folder / "traced.pt")
        torch.onnx.export(network, (torch.rand(1, 3, 64, 96),), folder / "model.onnx", dynamo=False)
    export(sf.load(network), folder / "model.pt2")
    return {"code": f"{networks.__file__}:Recording"} | {path.suffix[1:]: path for path in folder.iterdir()}


@pytest.mark.parametrize("form", ["code", "pt", "pt2"])
def test_a_model_made_on_the_cpu_runs_and_trains_there(form, files, there, clip, photos, tmp_path):
    options = ["--smooth", "--tile", 48, "--compare", files[form]] if form == "pt2" else []
    ran = there(steadyframe, "run", files[form], clip, "-o", tmp_path / "there", *options)
    assert f"Working on {stand_in.NAME}." in ran.err
    steadyframe("run", files[form], clip, "-o", tmp_path / "here", *options)
    np.testing.assert_allclose(read_frames(tmp_path / "there"), read_frames(tmp_path / "here"), atol=1.1 / 255)

    out = tmp_path / ("steady.pt2" if form == "pt2" else "steady.pt")
    arguments = ["stabilize", files[form], photos, "-o", out, *SHORT, "--alpha", 0.9, "--learning-rate", 0.02]
    there(steadyframe, *arguments, uses="aten::convolution_backward")
    steady, image = sf.load(files[form], weights=out) if form == "code" else sf.load(out), torch.rand(1, 3, 32, 32)
    assert 1e-4 < (steady(image) - sf.load(files[form])(image)).abs().mean() < 0.1


def test_onnx_is_a_baseline_there_and_says_where_it_runs(files, there, clip):
    arguments = ["measure", files["pt2"], clip, "--baseline", files["onnx"], "--frames", 3, "--json"]
    measured, here = there(steadyframe, *arguments), steadyframe(*arguments).json
    assert "model.onnx runs on the CPU" in measured.err
    for name in ("model", "baseline"):
        assert measured.json[name]["warping_error"] == pytest.approx(here[name]["warping_error"], rel=1e-3)


def test_the_cpu_can_still_be_chosen(aliasing, there, clip):
    measured = there(steadyframe, "measure", *aliasing, clip, "--frames", 2, "--device", "cpu", uses=None)
    assert "Working on cpu." in measured.err


def _save_from_there(folder):
    network = networks.Recording().eval().to(stand_in.NAME)
    image = torch.rand(1, 3, 32, 32).to(stand_in.NAME)
    with warnings.catch_warnings(action="ignore"):
        torch.jit.trace(network, image, check_trace=False).save(folder / "traced.pt")
        torch.export.save(torch.export.export(network, (image,)), folder / "model.pt2")
    model = sf.load(network)
    sf.save(model, folder / "weights.pth")
    export(model, folder / "exported.pt2")
    return network.tone.weight.device.type


def test_a_model_made_there_opens_on_a_machine_without_the_device(there, tmp_path):
    assert there(_save_from_there, tmp_path) == stand_in.NAME
    network, image = networks.Recording().eval(), torch.rand(1, 3, 32, 32)
    models = [sf.load(tmp_path / name) for name in ("traced.pt", "model.pt2")]
    models += [torch.export.load(tmp_path / "exported.pt2").module()]
    for model in [*models, sf.load(network, weights=tmp_path / "weights.pth")]:
        torch.testing.assert_close(model(image), network(image))


@pytest.mark.parametrize(
    ("network", "options"),
    [
        (networks.Aliasing, ["--keep-style", "--minutes", 0.005]),
        (networks.Aliasing, ["--preset", "paper", "--noise-sigma", 0.01, 0.04, *SHORT]),
        (maps.Logits, SHORT),
        (maps.Matte, SHORT),
        (maps.Depth, SHORT),
        (maps.Light, ["--output-range", "linear", *SHORT]),
    ],
)
def test_each_kind_trains_there(network, options, there, photos, clip, tmp_path, request):
    if "--keep-style" in options:
        request.getfixturevalue("resnet18")
        options = [*options, "--crop-px", 32, "--clip", clip, "--report", tmp_path / "report.html"]
    arguments = [f"{network.__module__}:{network.__name__}", photos, "-o", tmp_path / "out.pth", *options]
    there(steadyframe, "stabilize", *arguments, "--learning-rate", 0.01, uses="aten::convolution_backward")
    network().load_state_dict(torch.load(tmp_path / "out.pth"))


@pytest.mark.parametrize("network", [maps.Logits, maps.Matte, maps.Depth])
def test_each_kind_is_measured_and_rendered_alike_there(network, there, photos, clip, tmp_path):
    model = f"{network.__module__}:{network.__name__}"
    for source in (photos, clip):
        arguments = ["measure", model, source, "--frames", 3, "--json"]
        found = there(steadyframe, *arguments, "--report", tmp_path / "report.html", "--force", uses="aten::copy_")
        expected = steadyframe(*arguments).json["model"]["times_source"]
        assert found.json["model"]["times_source"] == pytest.approx(expected, rel=0.02)
    ran = there(steadyframe, "run", model, clip, "-o", tmp_path / "out.mkv", "--json", uses="aten::copy_")
    assert ran.json["frames"] == 8


@pytest.mark.parametrize("data", ["--targets", "--degrade"])
def test_true_targets_train_there(data, aliasing, there, photos, tmp_path):
    given = photos if data == "--targets" else "torch:sigmoid"
    arguments = ["stabilize", *aliasing, photos, data, given, "-o", tmp_path / "out.pth", *SHORT]
    there(steadyframe, *arguments, "--learning-rate", 0.01, uses="aten::convolution_backward")


def _resume_stored(folder):
    stored, reports = shutil.copytree(Path(__file__).with_name("stored"), folder / "stored"), []
    model = sf.load(networks.Aliasing(), weights=stored / "aliasing.safetensors")
    checkpoint = stored / "checkpoint-2" / "run.checkpoint"
    sf.stabilize(model, stored / "images", checkpoint=checkpoint, steps=8, crop_px=32, on_finish=reports.append)
    return reports[0].resumed_at_step, reports[0].steps


def test_a_run_begun_on_the_cpu_resumes_there(there, tmp_path):
    assert there(_resume_stored, tmp_path, uses="aten::convolution_backward") == (4, 8)


def _short_demo(folder):
    return run_demo(folder, device=None, force=False, on_progress=ignore, steps=1).measurement.baseline.times_source


def test_the_demo_runs_there(there, tmp_path):
    assert there(_short_demo, tmp_path / "demo", uses="aten::convolution_backward") > 8


def test_a_sweep_finds_the_same_there(aliasing, there, photos, tmp_path):
    arguments = ["sweep", *aliasing, photos, *SHORT, "--alphas", 0.9, "--seeds", 1, "--json", "-o"]
    found = there(steadyframe, *arguments, tmp_path / "there"), steadyframe(*arguments, tmp_path / "here")
    one, other = (finished.json["rows"][0]["figures"]["net_reduction"]["mean"] for finished in found)
    assert one == pytest.approx(other, rel=0.05)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_experiment_takes_its_steps_there(name, there, tmp_path):
    arguments = ["reproduce", name, "--scale", "smoke", "--seeds", 1, "-o", tmp_path / "out", "--json"]
    if name in WRITERS_OF_DATA:
        WRITERS_OF_DATA[name](tmp_path)
        arguments += ["--data", tmp_path]
    assert not there(steadyframe, *arguments, uses="aten::convolution_backward").json["failed"]


def _layer_there(layer, x):
    results = output_and_gradients(copy.deepcopy(layer).to(stand_in.NAME), x.to(stand_in.NAME))
    return [one.detach().cpu().numpy() for one in results]


@pytest.mark.parametrize(("kind", "options"), LAYERS)
def test_the_layers_agree_with_the_cpu(kind, options, there):
    layer, x = kind(4, 6, 5, **options), torch.randn(2, 4, 12, 13)
    for found, expected in zip(there(_layer_there, layer, x), output_and_gradients(layer, x), strict=True):
        np.testing.assert_allclose(found, expected.detach(), atol=1e-3 * float(expected.detach().abs().max()))
