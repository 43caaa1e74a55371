import pytest
import skimage.data
import torch
from torch.nn import functional as F

from steadyframe.losses.look import detail_loss
from steadyframe.losses.style import StyleLoss
from tests.footage import as_tensor, photo


@pytest.fixture(scope="module")
def style_loss(resnet18):
    return StyleLoss(resnet18, torch.device("cpu"))


def test_the_features_are_those_of_the_trained_network(style_loss, resnet18):
    """The rest of the classifier, written out here, knows a cat and an espresso from them."""

    def layer(x, conv, norm, stride=1):
        weight = resnet18[f"layer4.{conv}.weight"]
        statistics = (resnet18[f"layer4.{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        return F.batch_norm(F.conv2d(x, weight, None, stride, weight.shape[-1] // 2), *statistics)

    x = style_loss.features(as_tensor([photo(name, 224, 300) for name in ("chelsea", "coffee")]))[-1]
    shortcut = layer(x, "0.downsample.0", "0.downsample.1", 2)
    x = (layer(layer(x, "0.conv1", "0.bn1", 2).relu(), "0.conv2", "0.bn2") + shortcut).relu()
    x = (layer(layer(x, "1.conv1", "1.bn1").relu(), "1.conv2", "1.bn2") + x).relu()
    cat, coffee = F.linear(x.mean((2, 3)), resnet18["fc.weight"], resnet18["fc.bias"]).argmax(1).tolist()
    assert cat in range(281, 286)  # ImageNet's domestic cats
    assert coffee == 967


def test_a_pattern_may_move_but_not_lose_its_shapes(style_loss):
    gravel = torch.from_numpy(skimage.data.gravel())[None, None] / 255
    here, elsewhere = gravel[..., :192, :192], gravel[..., -192:, -192:]
    phases = torch.fft.rfft2(torch.rand_like(here)).sgn()
    shapeless = torch.fft.irfft2(torch.fft.rfft2(here).abs() * phases)
    assert detail_loss(shapeless, here) < detail_loss(elsewhere, here), "local contrast cannot tell"
    assert style_loss(shapeless, here) > 3 * style_loss(elsewhere, here)


def test_it_is_zero_on_the_original_and_has_finite_gradients_on_black(style_loss):
    black = torch.zeros(2, 3, 32, 32, requires_grad=True)
    loss = style_loss(black, black.detach())
    loss.backward()
    assert loss == 0
    assert black.grad.isfinite().all()
