"""Run a model for its outputs to be looked at or judged."""

from collections.abc import Sequence

import torch
from torch import Tensor

from steadyframe.errors import SteadyframeError, warn
from steadyframe.image.bands import chroma
from steadyframe.media.sources import spread
from steadyframe.metrics.perception import Signal, is_out_of_range, signal_of
from steadyframe.models.model import Model, device_of, luma

_GOLDEN_ANGLE = 2.399963
_LEAST_INVENTED_COLOUR = 2 / 255
_PROBED_STILLS = 4


def check_finite(output: Tensor) -> Tensor:
    if not output.sum().isfinite():
        raise SteadyframeError(
            "The model's output holds NaN or infinity. Check its weights, and that --range is right."
        )
    return output


def judge_signal(model: Model, output: Tensor, *, linear_input: bool) -> Signal:
    """What kind of output this is, with a warning if it looks like a picture on the wrong scale."""
    signal = signal_of(output, linear=model.conventions.output_range == "linear" or linear_input)
    if signal is Signal.VALUES and output.shape[1] in (1, 3) and is_out_of_range(output):
        warn(
            f"The model's output runs from {output.min():.3g} to {output.max():.3g} where 0..1 was expected. "
            "Set --range or --output-range; --output-range linear suits depth and HDR."
        )
    return signal


class Viewer:
    """Gives outputs on the scale on which they are judged. Unless it is given, the first output decides it."""

    def __init__(self, model: Model, signal: Signal | None = None) -> None:
        self.model, self.signal = model, signal

    @torch.no_grad()
    def __call__(self, image: Tensor, *, linear: bool) -> Tensor:
        output = check_finite(self.model(image.to(device_of(self.model))))
        self.signal = self.signal or judge_signal(self.model, output, linear_input=linear)
        return self.signal.perceived(output)

    def source(self, image: Tensor, *, linear: bool) -> Tensor:
        seen = self.model.seen(image.to(device_of(self.model)))
        return Signal.LIGHT.perceived(seen) if linear else seen

    def colorizes(self, stills: Sequence[tuple[Tensor, bool]]) -> bool:
        """Whether the pictures get about the same colours from a grey source. Each still says if it is linear."""
        geometry = self.model.geometry
        if geometry.in_channels == 1 or geometry.out_channels != 3:
            return geometry.out_channels == 3
        energies = []
        for image, linear in spread(stills, _PROBED_STILLS):
            grey = luma(image) if image.shape[1] == 3 else image
            colour, from_grey = (chroma(self(one, linear=linear)) for one in (image, grey))
            energies.append(torch.stack([colour.square().mean(), (colour - from_grey).square().mean()]))
        whole, owed_to_source = torch.stack(energies).mean(0).sqrt()
        return bool(whole > _LEAST_INVENTED_COLOUR and owed_to_source < whole / 3)


def as_picture(output: Tensor) -> Tensor:
    """Grey and RGB stay as they are. Any other channels are taken for classes, and the likeliest is painted."""
    if output.shape[1] in (1, 3):
        return output
    hue = output.argmax(1, keepdim=True) * _GOLDEN_ANGLE
    return 0.5 + 0.45 * torch.cos(hue - torch.arange(3, device=output.device)[:, None, None] * 2 * torch.pi / 3)
