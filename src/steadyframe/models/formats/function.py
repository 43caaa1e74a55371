"""A plain function of one RGB PIL image. A call may cost seconds or money, so it is shown only real frames."""

import copy
import hashlib
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from steadyframe.errors import SteadyframeError, option
from steadyframe.models.conventions import Conventions
from steadyframe.models.formats.base import Loaded, LoadOptions, ModelInfo, RealFramesOnly
from steadyframe.models.geometry import Geometry, Size, resized, resized_output

_MOST_COLOUR_CHANNELS = 4
_ROUNDED_SHARE = 0.15
"""Of a side. Rounding it to patches changes it by no more."""
_CROPS = (0.0, 0.5)
"""The share of what a crop removes that it takes from the top and the left."""


def detect(model: object) -> bool:
    return callable(model) and not isinstance(model, nn.Module | type)


def takes_an_image(function: Callable[..., Any]) -> bool:
    """As against a factory, which needs no argument."""
    try:
        signature = inspect.signature(function)
        signature.bind("image")
    except (TypeError, ValueError):
        return False
    try:
        signature.bind()
    except TypeError:
        return detect(function)
    return False


def load(model: Callable[..., Any], options: LoadOptions) -> Loaded:
    name = getattr(model, "__name__", type(model).__name__)
    options.refuse_weights(name)
    options.refuse_conventions("a function takes an RGB PIL image", "range", "normalize", "bgr")
    info = ModelInfo(
        title=name,
        why_untrainable="It is a function, with no weights or gradients to reach. Give the torch module inside it.",
        takes_srgb=True,
    )
    return Loaded(FunctionNetwork(model, options.conventions), options.conventions, info)


@dataclass
class Fitting:
    """What the first frames showed. It travels to workers, so that they place outputs alike, and repeat no call."""

    outputs: dict[bytes, Tensor] = field(default_factory=dict)
    sizes: dict[Size, tuple[int, ...]] = field(default_factory=dict)
    """The shape of the output for each size of frame."""
    scale: int = 1
    crop: float | None = None
    """One of `_CROPS`, or None if an output of another size is the whole frame, resized."""


class FunctionNetwork(RealFramesOnly):
    def __init__(self, function: Callable[..., Any], conventions: Conventions) -> None:
        super().__init__()
        self._function, self._conventions, self._found = function, conventions, Fitting()

    def __deepcopy__(self, memo: object) -> "FunctionNetwork":
        """The function is shared: it may hold a large model or a connection."""
        duplicate = FunctionNetwork(self._function, self._conventions)
        duplicate._found = copy.copy(self._found)
        return duplicate

    def fingerprint(self) -> object:
        return self._function

    def get_extra_state(self) -> Fitting:
        return self._found

    def set_extra_state(self, state: Fitting) -> None:
        self._found = state

    def fit(self, images: Iterable[Tensor]) -> tuple[Geometry, Conventions]:
        self._found = Fitting(dict(self._found.outputs))
        pairs = [(picture, self._output(picture, keep=True)) for picture in map(_as_picture, images)]
        picture, output = pairs[0]
        ratios = [new / old for new, old in zip(output.shape[1:], (picture.height, picture.width), strict=True)]
        scale = max(1, round(ratios[0]))
        self._found.scale = scale if all(abs(ratio / scale - 1) < _ROUNDED_SHARE for ratio in ratios) else 1
        self._found.crop = _find_crop(pairs, self._found.scale)
        geometry = Geometry(
            in_channels=3, out_channels=len(output), scale=Fraction(self._found.scale), batched=False, fixed_output=True
        )
        stated = self._conventions.output_range
        return geometry, replace(
            self._conventions, output_range=stated or ("0..255" if output.dtype == torch.uint8 else "0..1")
        )

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        size = (image.shape[2] * self._found.scale, image.shape[3] * self._found.scale)
        output = _laid_over(self._output(_as_picture(image))[None].float(), size, self._found.crop)
        return {str(self._conventions.output): output.to(image.device)}

    def _output(self, picture: Image.Image, *, keep: bool = False) -> Tensor:
        """(C, H, W), as bytes or as floats."""
        if (known := self._found.outputs.get(key := _digest(picture))) is not None:
            return known
        with torch.enable_grad():  # as it would run anywhere else
            result = self._function(picture.copy())
        size = (picture.height, picture.width)
        output = _channels_first(self._conventions.pick(_as_tensors(result)), size)
        if (shape := self._found.sizes.setdefault(size, tuple(output.shape))) != output.shape:
            raise SteadyframeError(
                f"The function gave (channels, height, width) of {shape} for one frame, and {tuple(output.shape)} for "
                "another. Make it return the same size and mode for every frame."
            )
        if keep:
            self._found.outputs[key] = output
        return output


def _as_picture(image: Tensor) -> Image.Image:
    return Image.fromarray(image[0].permute(1, 2, 0).mul(255).round().clamp(0, 255).byte().contiguous().cpu().numpy())


def _digest(picture: Image.Image) -> bytes:
    return repr(picture.size).encode() + hashlib.sha256(picture.tobytes()).digest()


def _as_tensors(result: object) -> object:
    """With each image or array in it as a tensor of its own: the function may use its buffer again."""
    if isinstance(result, Mapping):
        return {key: _as_tensor(value) for key, value in result.items()}
    if isinstance(result, tuple | list):
        return [_as_tensor(value) for value in result]
    if isinstance(result, nn.Module):
        raise SteadyframeError("The function returned a network. One that builds a network must take no arguments.")
    if (tensor := _as_tensor(result)) is None:
        raise SteadyframeError(f"The function returned a {type(result).__name__}. Return a PIL image, array or tensor.")
    return tensor


def _as_tensor(value: object) -> Tensor | None:
    if isinstance(value, Image.Image):
        if value.mode not in ("1", "L", "F") and not value.mode.startswith("I"):
            value = value.convert("RGBA" if value.has_transparency_data else "RGB")
        value = np.asarray(value)
    if isinstance(value, np.ndarray):
        if value.dtype == np.uint16 and value.ndim == 3 and value.shape[2] in (3, 4):  # one channel counts millimetres
            value = value / 65535
        tensor = torch.from_numpy(value.astype(np.uint8 if value.dtype == np.uint8 else np.float32))
        tensor = tensor.bool() if value.dtype == bool else tensor
        value = tensor.movedim(-1, -3) if tensor.ndim >= 3 else tensor
    if not isinstance(value, Tensor):
        return None
    if value.dtype == torch.bool:
        return value.cpu().byte() * 255
    return value.detach().to("cpu", torch.uint8 if value.dtype == torch.uint8 else torch.float32, copy=True)


def _channels_first(output: Tensor, size: Size) -> Tensor:
    """Arrays are taken as channels-last and tensors as channels-first, unless their shape plainly says otherwise."""
    output = output[0] if output.ndim == 4 and len(output) == 1 else output[None] if output.ndim == 2 else output
    if output.ndim != 3 or not output.numel():
        raise SteadyframeError(
            f"The function returned values of shape {tuple(output.shape)}. Return one picture or map, or choose it "
            f"with {option('output')}."
        )
    readings = (output, output.movedim(-1, 0), output.movedim(0, -1))
    return max(readings, key=lambda one: (one.shape[1:] == size, len(one) <= _MOST_COLOUR_CHANNELS))


def _laid_over(output: Tensor, size: Size, crop: float | None) -> Tensor:
    if output.shape[2:] == size or crop is None:
        return resized_output(output, size)
    rows, columns = (
        (torch.arange(new) - int(crop * (new - old))).clamp(0, old - 1)
        for new, old in zip(size, output.shape[2:], strict=True)
    )
    return output[:, :, rows][..., columns]


def _find_crop(pairs: list[tuple[Image.Image, Tensor]], scale: int) -> float | None:
    """Whether an output of another size was cut from the frame, going by where its edges match the frame's."""
    picture, output = pairs[0]
    size = (picture.height * scale, picture.width * scale)
    if output.shape[1:] == size:
        return None

    def edges(image: Tensor) -> Tensor:
        down, across = torch.gradient(resized(image.nan_to_num(0, 0, 0), (picture.height, picture.width)), dim=(2, 3))
        strength = (down.abs() + across.abs()).sum(1).flatten()
        return F.normalize(strength - strength.mean(), dim=0)

    matches = dict.fromkeys((None, *_CROPS), 0.0)
    for frame, result in (pair for pair in pairs if pair[0].size == picture.size):
        of_frame = edges(torch.from_numpy(np.array(frame, np.float32)).movedim(-1, 0)[None])
        for crop in matches:
            laid = _laid_over(result[None, :_MOST_COLOUR_CHANNELS].float(), size, crop)
            matches[crop] += float(edges(laid) @ of_frame) / len(pairs)
    best = max(_CROPS, key=matches.__getitem__)
    if matches[best] < 1.1 * max(matches[None], 0.1):
        return None
    if any(new < (1 - 2 * _ROUNDED_SHARE) * old for new, old in zip(output.shape[1:], size, strict=True)):
        raise SteadyframeError(
            f"The function gives only a {output.shape[2]}x{output.shape[1]} part of the frame. Take the crop out of it."
        )
    return best
