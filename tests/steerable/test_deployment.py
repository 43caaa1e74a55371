"""Both layers under the tools that a model goes through on its way to production."""

import copy
import io
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

from steadyframe.steerable import DynamicSteerableConv2d, FrameConv2d

LAYERS = {
    "frame": lambda **where: FrameConv2d(2, 3, 3, padding=1, padding_mode="reflect", **where),
    "default": lambda **where: DynamicSteerableConv2d(2, 3, 3, **where),
    "equivariant": lambda **where: DynamicSteerableConv2d(2, 3, 3, pose="equivariant", pose_sharing="shared", **where),
    "depthwise": lambda **where: DynamicSteerableConv2d(2, 4, 3, groups=2, pose="equivariant", **where),
    "everything": lambda **where: DynamicSteerableConv2d(
        2, 3, 3, order=1, group="general-linear", aperture=(0.8, 1.2), aperture_samples=2, **where
    ),
}
every_layer = pytest.mark.parametrize("name", LAYERS)
ANY_SIZE = {"x": dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)}


def output_and_gradients(call, layer, x):
    y = call(x.requires_grad_())
    return y, torch.autograd.grad(y.square().mean(), [x, *layer.parameters()])


@pytest.mark.filterwarnings("ignore:`torch.jit.script_method` is deprecated")  # inductor imports it
@pytest.mark.parametrize(("name", "backend"), [("default", "inductor"), *((name, "aot_eager") for name in LAYERS)])
def test_compile_as_one_graph(name, backend):
    torch.compiler.reset()
    layer, x = LAYERS[name](), torch.rand(2, 2, 6, 7)
    compiled = torch.compile(
        layer, backend=backend, fullgraph=True, dynamic=backend == "aot_eager" and name == "default"
    )
    assert_close(output_and_gradients(compiled, layer, x), output_and_gradients(layer, layer, x))


@pytest.mark.filterwarnings("ignore:.*LeafSpec.*is deprecated:FutureWarning")  # raised inside torch.onnx
@every_layer
def test_export_and_onnx_runtime_at_another_size(name):
    onnxruntime = pytest.importorskip("onnxruntime")
    layer, x = LAYERS[name]().eval(), torch.rand(3, 2, 9, 5)
    program = torch.export.export(layer, (torch.rand(2, 2, 6, 7),), dynamic_shapes=ANY_SIZE)
    assert_close(program.module()(x), layer(x))
    model = torch.onnx.export(program, verbose=False).model_proto.SerializeToString()
    (y,) = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, {"x": x.numpy()})
    assert_close(torch.from_numpy(y), layer(x), atol=1e-4, rtol=1e-4)


@every_layer
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast(name, dtype):
    layer, x = LAYERS[name](), torch.rand(2, 2, 12, 12)
    x[0] = 0
    with torch.autocast("cpu", dtype=dtype):
        y = layer(x)
    y.float().square().mean().backward()
    assert y.dtype == dtype
    assert (y - layer(x)).norm() < 0.03 * layer(x).norm()
    assert all(parameter.grad.isfinite().all() for parameter in layer.parameters())
    assert layer.to(dtype)(x.to(dtype)).dtype == dtype


@every_layer
def test_copies_and_checkpoints(name):
    layer, x = LAYERS[name](), torch.rand(1, 2, 6, 7)
    y, file = layer(x), io.BytesIO()
    torch.save(layer.state_dict(), file)
    fresh, hollow = LAYERS[name](), LAYERS[name](device="meta")
    assert not torch.equal(fresh(x), y)
    for target in (fresh, hollow):
        target.load_state_dict(torch.load(io.BytesIO(file.getvalue())), assign=target is hollow)
    for same in (fresh, hollow, copy.deepcopy(layer).eval()):
        assert torch.equal(same(x), y)


def test_the_layers_import_with_torch_alone():
    script = """
import sys, torch
before = set(sys.modules)
import steadyframe.baselines, steadyframe.steerable
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"torch"})
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["steadyframe"]
