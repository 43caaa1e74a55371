import pytest
import torch

import steadyframe as sf
from steadyframe.models.export import export
from tests import networks, stand_in


def _there_and_back(path, image):
    return sf.load(path).to(stand_in.NAME).cpu()(image).detach()


def test_cpu_brings_a_graph_back_with_its_weights(tmp_path, elsewhere):
    network, image = networks.Recording().eval(), torch.rand(1, 3, 32, 32)
    path = export(sf.load(network), tmp_path / "model.pt2").path
    torch.testing.assert_close(elsewhere(_there_and_back, path, image), network(image))


@pytest.mark.parametrize("kind", ["cuda", "xpu"])
def test_the_other_short_forms_move_as_to_does(kind, monkeypatch):
    model = sf.load(networks.Aliasing())
    monkeypatch.setattr(model, "to", str)
    moved = [getattr(model, kind)(device) for device in (None, 0, torch.device(kind, 1))]
    assert moved == [kind, f"{kind}:0", f"{kind}:1"]
