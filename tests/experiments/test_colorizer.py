import pytest
import torch

from steadyframe.experiments.colorizer import Colorizer


def test_the_first_demos_weights_mean_what_they_did():
    """The weights depend on each name and shape, and the expected colour came from version 0.1.0."""
    model = Colorizer().eval()
    weights = {
        name: (torch.arange(tensor.numel()) * len(name)).cos().view(tensor.shape) / 4 + ("running_var" in name)
        for name, tensor in model.state_dict().items()
    }
    model.load_state_dict(weights)
    colour = model(torch.linspace(0, 1, 32 * 48).view(1, 1, 32, 48))[0, :, 9, 20]
    assert colour.tolist() == pytest.approx([0.34152, 0.24814, 0.40964], abs=1e-4)
