"""The key frames that the user names, and the images that they have painted for them."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from steadyframe.errors import SteadyframeError, option, require
from steadyframe.image.arrays import Form, as_floats, check_input_range
from steadyframe.image.pixels import Pixels, as_rgb, is_finite, is_grey, resized
from steadyframe.kinds.kind import Kind, Layers
from steadyframe.media.images.stills import is_linear, read_still
from steadyframe.media.inputs import check_exists
from steadyframe.render.pair import is_path

_ASPECT_SLACK = 0.02


@dataclass(frozen=True)
class Painting:
    name: str
    layers: Layers
    linear: bool | None
    """Whether its file holds linear light. An array is taken to be like the frames."""

    @classmethod
    def read(cls, frame: int, image: Any) -> "Painting":
        if is_path(image):
            check_exists(path := Path(image))
            still = read_still(path).frame
            name, pixels, alpha, linear = str(path), still.pixels, still.alpha, is_linear(path)
        else:
            name, values, linear = f"The image for frame {frame}", as_floats(Form.of(image)[1], raw=False), None
            require(values.shape[2] in (1, 3, 4), f"{name}'s channels", values.shape[2], "grey, RGB or RGBA")
            pixels, alpha = values[..., :3], values[..., 3] if values.shape[2] == 4 else None
        if not is_finite(pixels := np.ascontiguousarray(pixels)):
            raise SteadyframeError(f"{name} holds NaN or infinity. Replace those values first.")
        # Paint programs add an alpha that says nothing.
        return cls(name, Layers(pixels, None if alpha is None or alpha.min() >= 1 else alpha), linear)

    @property
    def has_colour(self) -> bool:
        return self.layers.pixels.shape[2] == 3 and not is_grey(self.layers.pixels)

    @property
    def checksum(self) -> int:
        return zlib.crc32(b"".join(layer.tobytes() for layer in self.layers if layer is not None))

    def over(self, kind: Kind, output: Pixels) -> Pixels:
        """The key frame's result. Where the image is transparent, an opaque picture shows through it."""
        (pixels, alpha, _), (height, width) = self.layers, output.shape[:2]
        if abs(pixels.shape[1] * height / (pixels.shape[0] * width) - 1) > _ASPECT_SLACK:
            raise SteadyframeError(
                f"{self.name} is {pixels.shape[1]}x{pixels.shape[0]}, which is not the shape of the frames, "
                f"{width}x{height}. Paint on a whole frame."
            )
        if kind.has_look and self.linear not in (None, kind.linear):
            raise SteadyframeError(
                f"One of {self.name} and the clip holds linear light, and the other does not. Save it like the frames."
            )
        if not kind.linear:
            check_input_range(pixels, f"pass {option('kind', 'light')}")
        pixels = resized(pixels, (width, height))
        if alpha is not None:
            alpha = resized(alpha[..., None], (width, height))
            if kind.has_look and not kind.has_alpha():
                pixels = as_rgb(pixels) * alpha + output * (1 - alpha)
        elif kind.has_alpha():
            alpha = output[..., 3:]
        return kind.true_output(Layers(pixels, None if alpha is None else alpha[..., 0]), 8)


def read_keys(key: int | Iterable[int] | Mapping[int, Any]) -> dict[int, Painting | None]:
    """In order, with None for a key that is taken as it is."""
    images = key if isinstance(key, Mapping) else dict.fromkeys(key if isinstance(key, Iterable) else [key])
    for frame in images:
        require(isinstance(frame, int | np.integer), "key", frame, "a frame's number")
    return {int(at): None if images[at] is None else Painting.read(at, images[at]) for at in sorted(images)}
