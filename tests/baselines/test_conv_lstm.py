import pytest
import torch
from torch.testing import assert_close

from steadyframe.baselines import ConvLSTM
from steadyframe.errors import SteadyframeError


def test_with_one_tap_it_is_torchs_lstm_at_every_pixel():
    layer, lstm = ConvLSTM(2, 3, 1), torch.nn.LSTM(2, 3, batch_first=True)
    layer.from_input.weight.data = lstm.weight_ih_l0[..., None, None]
    layer.from_hidden.weight.data = lstm.weight_hh_l0[..., None, None]
    layer.from_input.bias.data = lstm.bias_ih_l0 + lstm.bias_hh_l0
    clips = torch.randn(2, 5, 2, 3, 4)
    expected = lstm(clips.permute(0, 3, 4, 1, 2).flatten(0, 2))[0]
    assert_close(layer(clips)[0].permute(0, 3, 4, 1, 2).flatten(0, 2), expected)


def test_a_clip_can_be_fed_in_pieces():
    layer, clips = ConvLSTM(2, 3, 3), torch.randn(2, 5, 2, 6, 7)
    start, state = layer(clips[:, :2])
    rest, state = layer(clips[:, 2:], state)
    assert_close((torch.cat([start, rest], dim=1), state), layer(clips))


def test_bad_input_is_explained():
    layer = ConvLSTM(2, 3, 3)
    with pytest.raises(SteadyframeError, match=r"\(B, T, 2, H, W\), got \(1, 2, 4, 4\)"):
        layer(torch.ones(1, 2, 4, 4))
    with pytest.raises(SteadyframeError, match="at least one frame"):
        layer(torch.ones(1, 0, 2, 4, 4))
    with pytest.raises(SteadyframeError, match=r"shape \(1, 3, 4, 4\), got \(1,\)"):
        layer(torch.ones(1, 1, 2, 4, 4), (torch.ones(1), torch.ones(1)))
