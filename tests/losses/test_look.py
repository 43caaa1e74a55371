import pytest
import torch

from steadyframe.losses.look import border_loss, colour_loss, detail_loss, hue_loss, palette_loss, shade_loss
from steadyframe.losses.next_frame import NextFrame
from tests.footage import as_tensor, photo

IMAGE = as_tensor(photo())
GREY = IMAGE.mean(1, keepdim=True)


@pytest.mark.parametrize("term", [detail_loss, border_loss, colour_loss, palette_loss, hue_loss, shade_loss])
def test_each_term_is_zero_on_the_original_and_has_finite_gradients_on_black(term):
    assert term(IMAGE, IMAGE) == 0
    black = torch.zeros_like(IMAGE, requires_grad=True)
    term(black, black.detach()).backward()
    assert black.grad.isfinite().all()


def test_texture_may_move_but_not_fade():
    texture, other = 0.5 + 0.1 * torch.randn(2, 1, 3, 96, 96)
    faded = 0.5 + (texture - 0.5) / 2
    assert detail_loss(other, texture) < detail_loss(faded, texture) / 20


def test_compensation_charges_for_lost_contrast_and_not_for_added():
    assert (detail_loss(0.8 * IMAGE, IMAGE, 3) / detail_loss(0.8 * IMAGE, IMAGE)).item() == pytest.approx(16, rel=0.02)
    assert detail_loss(1.2 * IMAGE, IMAGE, 3) == detail_loss(1.2 * IMAGE, IMAGE)


@pytest.mark.parametrize("turns", range(4))
def test_border_sees_a_smooth_rim_on_any_side_and_nothing_inside(turns):
    texture = 0.5 + 0.1 * torch.randn(1, 3, 96, 96)
    rim, middle = texture.clone(), texture.clone()
    rim[..., :6], middle[..., 16:-16, 16:-16] = 0.5, 0.5
    rim, middle, texture = (image.rot90(turns, (2, 3)) for image in (rim, middle, texture))
    assert border_loss(middle, texture) < 1e-10 < 1e-3 < border_loss(rim, texture)


def test_colour_sees_saturation_and_hue_sees_its_direction():
    turned, pale = IMAGE.roll(1, 1), (IMAGE + GREY) / 2
    assert colour_loss(turned, IMAGE) < 1e-10 < 1e-3 < hue_loss(turned, IMAGE)
    assert colour_loss(pale, IMAGE) > 1e-3
    assert hue_loss(IMAGE + 0.2, IMAGE) < 1e-10


def test_palette_lets_colours_move_but_not_pale():
    mirrored, pale = IMAGE[..., :64, :64].flip(3), (IMAGE + GREY) / 2
    assert palette_loss(mirrored, IMAGE[..., :64, :64]) < 1e-10 < 1e-4 < palette_loss(pale, IMAGE)


def test_palette_is_not_met_by_tinted_lines_in_place_of_coloured_areas():
    red = torch.tensor([0.1, -0.05, -0.05]).view(1, 3, 1, 1)
    lines = (torch.arange(64) % 8 < 2).expand(1, 1, 64, 64)
    tinted, filled = 0.5 + 2 * red * lines, 0.5 + red.expand(1, 3, 64, 64)
    assert colour_loss(tinted, filled) < 1e-10 < 1e-3 < palette_loss(tinted, filled)


def test_shade_sees_broad_brightness_but_not_fine_texture_or_hue():
    assert shade_loss(IMAGE + 0.1, IMAGE).item() == pytest.approx(0.01, rel=1e-3)
    stripes = 0.1 * (-1) ** torch.arange(IMAGE.shape[3])
    assert shade_loss(IMAGE + stripes, IMAGE) < 1e-10
    assert shade_loss(IMAGE.roll(1, 1), IMAGE) < 1e-10


def test_each_octave_has_its_own_weight():
    wave = torch.arange(96.0).expand(1, 3, 96, 96)
    fine, coarse = (0.5 + 0.2 * (wave * 2 * torch.pi / period).sin() for period in (3, 24))
    flat = torch.full_like(fine, 0.5)
    assert detail_loss(flat, fine, weights=(1, 0, 0)) > 100 * detail_loss(flat, fine, weights=(0, 0, 1))
    assert detail_loss(flat, coarse, weights=(0, 0, 1)) > 10 * detail_loss(flat, coarse, weights=(1, 0, 0))


def test_every_tear_between_layers_is_masked():
    offsets, kept = NextFrame(bend_px=0).local_motion(8, (64, 96), torch.Generator().manual_seed(0))
    tears = offsets.diff(dim=2).abs().sum(-1) > 0
    assert tears.any()
    assert not kept[:, 0, :, 1:][tears].any()
    assert kept.mean() > 0.7
    assert (offsets * torch.tensor([48, 32])).abs().max() <= 3
