"""Every command on a device that is not the CPU: the stand-in, and a CUDA GPU if there is one.

`there` calls a function in a process in which that device is the best one present.
"""

import copy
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
from steadyframe.experiments.experiment import Trainer
from steadyframe.experiments.reproduce import EXPERIMENTS
from steadyframe.models.export import export
from steadyframe.progress import ignore
from steadyframe.studies.trial import Trial
from tests import maps, networks, stand_in
from tests.commands import steadyframe
from tests.experiments.writers import write_cifar, write_digits, write_membranes
from tests.footage import read_frames
from tests.processes import FORKS
from tests.steerable.test_on_gpu import LAYERS, output_and_gradients

SHORT = ["--steps", 2, "--crop-px", 32, "--batch", 2]
FORCED = ["--alpha", 0.9, "--learning-rate", 0.01]
"""With a fixed strength, weights come back without a gain."""
WRITERS_OF_DATA = {"cifar": write_cifar, "digits": write_digits, "membranes": write_membranes, "zoom": write_membranes}
"""For the experiments that cannot run without --data."""


def _prepare(device):
    if device == stand_in.NAME:
        stand_in.install()
    torch.backends.cudnn.allow_tf32 = False  # so that results can be compared with the CPU's
    warnings.simplefilter("error")
    warnings.filterwarnings("ignore", "Attempting to run cuBLAS")  # on the first backward pass of a thread


def _allocations_on_cuda():
    return torch.cuda.memory_stats().get("allocation.all.allocated", 0)


def _watched(function, *arguments):
    """Its result, the operators that it ran on the stand-in, and whether it made tensors on CUDA."""
    stand_in.CALLS.clear()
    before = _allocations_on_cuda()
    return function(*arguments), set(stand_in.CALLS), _allocations_on_cuda() > before


def here(*arguments):
    return steadyframe(*arguments, "--device", "cpu")


@pytest.fixture(scope="module", params=[stand_in.NAME, "cuda"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else request.param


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
def there(device, lacking_on_apple):
    def call(function, *arguments, uses="aten::_convolution"):
        result, operators, used_cuda = pool.submit(_watched, function, *arguments).result()
        assert getattr(result, "code", 0) == 0, result.err
        assert (used_cuda if device == "cuda" else bool(operators)) == bool(uses)
        assert not operators or uses in operators
        assert sorted(operators & lacking_on_apple) == []
        return result

    with ProcessPoolExecutor(1, FORKS, _prepare, [device]) as pool:
        yield call


def _refusals():
    image = torch.rand(3).to(stand_in.NAME)
    for mistake in (lambda: image + torch.rand(3), image.numpy, image.double):
        with pytest.raises((RuntimeError, TypeError)):
            mistake()
    return (image + torch.tensor(1.0) - image).tolist()


def test_the_stand_in_refuses_what_a_gpu_would(device, there):
    if device != stand_in.NAME:
        pytest.skip("this is a real GPU")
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
def test_a_model_made_on_the_cpu_runs_and_trains_there(form, files, device, there, clip, small_photos, tmp_path):
    options = ["--smooth", "--tile", 48, "--compare", files[form]] if form == "pt2" else []
    ran = there(steadyframe, "run", files[form], clip, "-o", tmp_path / "there", *options)
    assert f"Working on {device}" in ran.err
    here("run", files[form], clip, "-o", tmp_path / "here", *options)
    np.testing.assert_allclose(read_frames(tmp_path / "there"), read_frames(tmp_path / "here"), atol=1.1 / 255)

    out = tmp_path / ("steady.pt2" if form == "pt2" else "steady.pt")
    arguments = ["stabilize", files[form], small_photos, "-o", out, *SHORT, "--alpha", 0.9, "--learning-rate", 0.02]
    there(steadyframe, *arguments, uses="aten::convolution_backward")
    steady, image = sf.load(files[form], weights=out) if form == "code" else sf.load(out), torch.rand(1, 3, 32, 32)
    assert 1e-4 < (steady(image) - sf.load(files[form])(image)).abs().mean() < 0.1


def test_onnx_is_a_baseline_there_and_says_where_it_runs(files, there, clip):
    arguments = ["measure", files["pt2"], clip, "--baseline", files["onnx"], "--frames", 3, "--json"]
    measured, expected = there(steadyframe, *arguments), here(*arguments).json
    assert "model.onnx runs on the CPU" in measured.err
    for name in ("model", "baseline"):
        assert measured.json[name]["warping_error"] == pytest.approx(expected[name]["warping_error"], rel=1e-3)


def test_the_cpu_can_still_be_chosen(aliasing, there, clip):
    measured = there(steadyframe, "measure", *aliasing, clip, "--frames", 2, "--device", "cpu", uses=None)
    assert "Working on cpu." in measured.err


def _save_from_there(folder, device):
    network = networks.Recording().eval().to(device)
    image = torch.rand(1, 3, 32, 32).to(device)
    with warnings.catch_warnings(action="ignore"):
        torch.jit.trace(network, image, check_trace=False).save(folder / "traced.pt")
        torch.export.save(torch.export.export(network, (image,)), folder / "model.pt2")
    model = sf.load(network)
    sf.save(model, folder / "weights.pth")
    export(model, folder / "exported.pt2")
    return network.tone.weight.device.type


def test_a_model_made_there_opens_on_a_machine_without_the_device(device, there, tmp_path):
    assert there(_save_from_there, tmp_path, device) == device
    network, image = networks.Recording().eval(), torch.rand(1, 3, 32, 32)
    models = [sf.load(tmp_path / name) for name in ("traced.pt", "model.pt2")]
    models += [torch.export.load(tmp_path / "exported.pt2").module()]
    for model in [*models, sf.load(network, weights=tmp_path / "weights.pth")]:
        torch.testing.assert_close(model(image), network(image))


def change_in(network, path):
    before, after = network().state_dict(), torch.load(path)
    return torch.cat([(after[name] - before[name]).flatten() for name in before])


@pytest.mark.parametrize(
    ("network", "options"),
    [
        (networks.Aliasing, ["--preset", "paper", "--noise-sigma", 0.01, 0.04]),
        (networks.Aliasing, ["--no-keep-style", "--targets", "."]),
        (networks.Aliasing, ["--no-keep-style", "--degrade", "torch:sigmoid"]),
        (maps.Logits, []),
        (maps.Matte, []),
        (maps.Depth, []),
        (maps.Light, ["--output-range", "linear"]),
    ],
)
def test_each_kind_and_sort_of_data_takes_the_cpus_steps_there(network, options, there, small_photos, tmp_path):
    options = [*(small_photos if one == "." else one for one in options), *SHORT, *FORCED, "--precision", "float32"]
    arguments = ["stabilize", f"{network.__module__}:{network.__name__}", small_photos, *options, "-o"]
    there(steadyframe, *arguments, tmp_path / "there.pth", uses="aten::convolution_backward")
    here(*arguments, tmp_path / "here.pth")
    found, expected = (change_in(network, tmp_path / name) for name in ("there.pth", "here.pth"))
    assert (found - expected).norm() < 0.05 * expected.norm()


@pytest.mark.usefixtures("resnet18")
def test_a_timed_run_keeps_a_style_and_writes_its_report_there(aliasing, there, small_photos, clip, tmp_path):
    options = ["--keep-style", "--minutes", 0.001, "--crop-px", 32, "--clip", clip, "--report", tmp_path / "out.html"]
    arguments = ["stabilize", *aliasing, small_photos, "-o", tmp_path / "out.pth", *options, *FORCED, "--json"]
    finished = there(steadyframe, *arguments, uses="aten::convolution_backward")
    assert change_in(networks.Aliasing, tmp_path / "out.pth").norm() > 0
    assert finished.json["clip"]["comparison"]["agreement"] > 0.9
    assert (tmp_path / "out.html").stat().st_size


def test_float32_is_not_rounded_to_tf32_on_a_gpu(gpu, small_photos):
    errors = []

    class Noting(networks.Gain):
        def forward(self, x):
            images, filters = torch.randn(8, 64, 32, 32, device=gpu), torch.randn(64, 64, 3, 3, device=gpu)
            exact = torch.conv2d(images.double(), filters.double())
            errors.append(float((torch.conv2d(images, filters) - exact).norm() / exact.norm()))
            return super().forward(x)

    sf.stabilize(Noting(), small_photos, precision="float32", device=gpu, steps=1, learning_rate=0.01)
    assert max(errors) < 2e-5  # TF32 gives about 3e-4


@pytest.mark.parametrize("network", [maps.Logits, maps.Matte, maps.Depth])
def test_each_kind_is_measured_and_rendered_alike_there(network, there, small_photos, clip, tmp_path):
    model = f"{network.__module__}:{network.__name__}"
    for source in (small_photos, clip):
        arguments = ["measure", model, source, "--frames", 3, "--json"]
        found = there(steadyframe, *arguments, "--report", tmp_path / "report.html", "--force", uses="aten::copy_")
        expected = here(*arguments).json["model"]["times_source"]
        assert found.json["model"]["times_source"] == pytest.approx(expected, rel=0.02)
    ran = there(steadyframe, "run", model, clip, "-o", tmp_path / "out.mkv", "--json", uses="aten::copy_")
    assert ran.json["frames"] == 8


def _resume_stored(folder):
    stored, reports = shutil.copytree(Path(__file__).with_name("stored"), folder / "stored"), []
    model = sf.load(networks.Aliasing(), weights=stored / "aliasing.safetensors")
    checkpoint = stored / "checkpoint-2" / "run.checkpoint"
    sf.stabilize(model, stored / "images", checkpoint=checkpoint, steps=8, crop_px=32, on_finish=reports.append)
    return reports[0].resumed_at_step, reports[0].steps


def test_a_run_begun_on_the_cpu_resumes_there(there, tmp_path):
    assert there(_resume_stored, tmp_path, uses="aten::convolution_backward") == (4, 8)


def _short_demo(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("steadyframe.demo.demo._SHORT_SIDE_PX", 64)
        patch.setattr("steadyframe.demo.demo._CLIP_FRAMES", 4)
        patch.setattr("steadyframe.training.loop.find_rate", lambda *_: 0.003)
        demo = run_demo(folder, device=None, force=False, on_start=print, on_progress=ignore, steps=1)
    return demo.measurement.baseline.times_source


def test_the_demo_runs_there(there, tmp_path):
    assert there(_short_demo, tmp_path / "demo", uses="aten::convolution_backward") > 3


def test_a_sweep_finds_the_same_there(aliasing, there, small_photos, tmp_path):
    arguments = ["sweep", *aliasing, small_photos, *SHORT, "--alphas", 0.9, "--seeds", 1, "--json", "-o"]
    found = there(steadyframe, *arguments, tmp_path / "there"), here(*arguments, tmp_path / "here")
    one, other = (finished.json["rows"][0]["figures"]["net_reduction"]["mean"] for finished in found)
    assert one == pytest.approx(other, rel=0.05)


def _train_each_choice(name, data):
    """An arm is passed over if earlier ones have had each of its choices, or it only makes a network deeper."""
    experiment, seen, figures = EXPERIMENTS[name]("smoke", data), set(), []
    for arm in experiment.arms():
        if arm.get("network") not in ("ResNet-56", "ResNet-110", "DenseNet-100") and not seen >= set(arm.items()):
            seen |= set(arm.items())
            figures += Trainer(experiment, None)(Trial(arm, 0)).figures.values()
    return figures


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_experiment_trains_and_evaluates_there(name, there, tmp_path):
    if write := WRITERS_OF_DATA.get(name):
        write(tmp_path)
    assert np.isfinite(there(_train_each_choice, name, write and tmp_path, uses="aten::convolution_backward")).all()


def test_reproduce_runs_there(there, tmp_path):
    arguments = ["reproduce", "gestures", "--scale", "smoke", "-o", tmp_path, "--json"]
    result = there(steadyframe, *arguments, uses="aten::convolution_backward").json
    assert (len(result["rows"]), result["failed"]) == (7, {})


def _layer_there(layer, x, device):
    results = output_and_gradients(copy.deepcopy(layer).to(device), x.to(device))
    return [one.detach().cpu().numpy() for one in results]


@pytest.mark.parametrize(("kind", "options"), LAYERS)
def test_the_layers_agree_with_the_cpu(kind, options, device, there):
    layer, x = kind(4, 6, 5, **options), torch.randn(2, 4, 12, 13)
    for found, expected in zip(there(_layer_there, layer, x, device), output_and_gradients(layer, x), strict=True):
        np.testing.assert_allclose(found, expected.detach(), atol=1e-3 * float(expected.detach().abs().max()))
