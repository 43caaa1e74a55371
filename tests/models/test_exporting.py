import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import torch
from torch import nn

import steadyframe as sf
from steadyframe.models.export import export
from tests import networks
from tests.commands import steadyframe


def test_onnx_runs_at_sizes_that_the_export_never_saw(tmp_path, aliasing):
    assert steadyframe("export", *aliasing, "-o", tmp_path / "model.onnx", "--json").json["largest_difference"] < 1e-4
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for image in (torch.rand(1, 3, 20, 200), torch.rand(3, 3, 64, 32)):
        expected = networks.Aliasing().eval()(image).detach()
        np.testing.assert_allclose(session.run(None, {"image": image.numpy()})[0], expected, atol=1e-4)


def test_safetensors_load_into_the_network(tmp_path):
    network = networks.Upscaler()
    export(sf.load(network), tmp_path / "model.safetensors")
    torch.testing.assert_close(safetensors.torch.load_file(tmp_path / "model.safetensors"), dict(network.state_dict()))


class Noisy(nn.Module):
    def forward(self, x):
        return x + torch.rand_like(x)


class Unsupported(nn.Module):
    def forward(self, x):
        return torch.special.bessel_j0(x)


@pytest.mark.parametrize(("network", "message"), [(Noisy(), "differs from the original"), (Unsupported(), "bessel_j0")])
def test_a_failed_export_says_why_and_leaves_nothing(tmp_path, network, message):
    with pytest.raises(sf.SteadyframeError, match=message):
        export(sf.load(network), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
