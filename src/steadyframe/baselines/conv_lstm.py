"""The convolutional LSTM of Shi and others (2015), without peephole connections."""

import torch
from torch import Tensor, nn

from steadyframe.baselines.arguments import check_channels, check_odd, check_positive
from steadyframe.errors import SteadyframeError


class ConvLSTM(nn.Module):
    """One layer of `nn.LSTM(batch_first=True)`, with convolutions for its matrix products and the same gate order.

    Takes clips (B, T, in_channels, H, W). Returns the hidden map of every step, and the last (hidden, cell), which
    a later call can continue from.

    >>> outputs, (hidden, cell) = ConvLSTM(1, 10, 3)(torch.rand(2, 6, 1, 20, 30))
    >>> outputs.shape, hidden.shape
    (torch.Size([2, 6, 10, 20, 30]), torch.Size([2, 10, 20, 30]))
    """

    def __init__(self, in_channels: int, hidden_channels: int, kernel_size: int) -> None:
        super().__init__()
        check_positive(in_channels=in_channels, hidden_channels=hidden_channels)
        check_odd(kernel_size)
        self.in_channels, self.hidden_channels = in_channels, hidden_channels
        self.from_input = nn.Conv2d(in_channels, 4 * hidden_channels, kernel_size, padding="same")
        self.from_hidden = nn.Conv2d(hidden_channels, 4 * hidden_channels, kernel_size, padding="same", bias=False)
        # An open forget gate lets gradients reach the early frames from the first step of training.
        bias = torch.tensor([0.0, 1.0, 0.0, 0.0]).repeat_interleave(hidden_channels)
        self.from_input.bias = nn.Parameter(bias)

    def forward(
        self, clips: Tensor, state: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        check_channels(clips, self.in_channels, leading=("B", "T"))
        if clips.shape[1] == 0:
            raise SteadyframeError(f"A clip needs at least one frame, got the shape {tuple(clips.shape)}.")
        drives = self.from_input(clips.flatten(0, 1)).unflatten(0, clips.shape[:2])  # all steps in one convolution
        shape = (clips.shape[0], self.hidden_channels, *clips.shape[3:])
        hidden, cell = (drives.new_zeros(shape), drives.new_zeros(shape)) if state is None else state
        if hidden.shape != shape or cell.shape != shape:
            raise SteadyframeError(
                f"The state must be two tensors of shape {shape}, got {tuple(hidden.shape)} and {tuple(cell.shape)}."
            )

        outputs = []
        for drive in drives.unbind(1):
            admit, keep, candidate, emit = (drive + self.from_hidden(hidden)).chunk(4, dim=1)
            cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
            hidden = emit.sigmoid() * cell.tanh()
            outputs.append(hidden)
        return torch.stack(outputs, dim=1), (hidden, cell)
