"""Call the user's `degrade` function, which makes a model's input from a true output."""

from torch import Tensor

from steadyframe.errors import SteadyframeError
from steadyframe.image.pixels import Pixels, as_rgb, resized
from steadyframe.image.tensors import from_batch, to_batch
from steadyframe.losses.single_frame_loss import ImageFunction
from steadyframe.models.model import Model


def input_for(target: Pixels, degrade: ImageFunction) -> Pixels:
    image = degrade(to_batch([in_whole_blocks(as_rgb(target))]))
    if not isinstance(image, Tensor) or image.ndim != 4 or image.shape[1] not in (1, 3):
        raise SteadyframeError(
            "The degrade function must return the model's input: a (B, 1 or 3, H, W) tensor in 0..1."
        )
    return from_batch(image)[0]


def checked(degrade: ImageFunction, model: Model) -> ImageFunction:
    """It then gets a copy of each batch, and has to give this model's input."""

    def degraded(target: Tensor) -> Tensor:
        image = degrade(target.clone())
        sides = tuple(round(side / model.geometry.scale) for side in target.shape[2:])
        if not isinstance(image, Tensor) or image.shape not in [(len(target), c, *sides) for c in (1, 3)]:
            found = tuple(image.shape) if isinstance(image, Tensor) else f"a {type(image).__name__}"
            raise SteadyframeError(
                f"The degrade function turned targets of shape {tuple(target.shape)} into {found}. It must return "
                f"the model's input: a tensor of shape ({len(target)}, 1 or 3, {sides[0]}, {sides[1]}), in 0..1."
            )
        return image.float()

    return degraded


def in_whole_blocks(image: Pixels) -> Pixels:
    """With sides that any usual scale divides."""
    height, width = (max(24, side // 24 * 24) for side in image.shape[:2])
    return resized(image, (width, height))
