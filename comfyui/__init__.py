"""steadyframe's nodes for ComfyUI. They turn the host's inputs into one call of `steadyframe.deflicker`."""

from typing import Any

from torch import Tensor

import steadyframe as sf
from steadyframe.filter.strength import DEFAULT_SMOOTH
from steadyframe.progress import Progress

_SMOOTH = (
    "FLOAT",
    {
        "default": DEFAULT_SMOOTH,
        "min": 0.0,
        "max": 1.0,
        "step": 0.05,
        "tooltip": "How strongly to filter. 0 changes nothing.",
    },
)
_SOURCE = (
    "IMAGE",
    {"tooltip": "The frames that went into the model, one for each. Their motion and real changes are kept."},
)
_KEYS = (
    "STRING",
    {"default": "", "tooltip": "Frames whose look should hold through their shot, counted from 0. For example: 0, 48"},
)


class SteadyframeDeflicker:
    DESCRIPTION = "Takes the flicker out of frames that were made one at a time, or of footage that flickers by itself."
    CATEGORY = "image/steadyframe"
    FUNCTION = "deflicker"
    RETURN_TYPES = ("IMAGE",)
    OUTPUT_TOOLTIPS = ("The steady frames.",)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": {"images": ("IMAGE", {"tooltip": "The frames that flicker, in order."})},
            "optional": {
                "source": _SOURCE,
                "painted": ("IMAGE", {"tooltip": "A corrected picture for each of the keys, in the same order."}),
                "smooth": _SMOOTH,
                "kind": (
                    ["auto", "picture", "depth"],
                    {"default": "auto", "tooltip": "What the frames show. Depth may be grey or in a colour map."},
                ),
                "keys": _KEYS,
                "texture": (
                    "BOOLEAN",
                    {"default": False, "tooltip": "With no source, steady fine texture too. It calms real grain."},
                ),
            },
        }

    def deflicker(
        self,
        images: Tensor,
        source: Tensor | None = None,
        painted: Tensor | None = None,
        smooth: float = DEFAULT_SMOOTH,
        kind: str = "auto",
        keys: str = "",
        texture: bool = False,
    ) -> tuple[Tensor]:
        named = None if kind == "auto" else kind
        return (_steadied(source, images, keys, painted, smooth=smooth, kind=named, texture=texture),)


class SteadyframeDeflickerMask:
    DESCRIPTION = "Takes the flicker out of masks that were made one at a time. Solid stays solid."
    CATEGORY = "mask/steadyframe"
    FUNCTION = "deflicker"
    RETURN_TYPES = ("MASK",)
    OUTPUT_TOOLTIPS = ("The steady masks.",)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": {"masks": ("MASK", {"tooltip": "The masks that flicker, in order."})},
            "optional": {
                "source": _SOURCE,
                "painted": ("MASK", {"tooltip": "A corrected mask for each of the keys, in the same order."}),
                "smooth": _SMOOTH,
                "keys": _KEYS,
            },
        }

    def deflicker(
        self,
        masks: Tensor,
        source: Tensor | None = None,
        painted: Tensor | None = None,
        smooth: float = DEFAULT_SMOOTH,
        keys: str = "",
    ) -> tuple[Tensor]:
        corrections = None if painted is None else _batched(painted)
        return (_steadied(source, _batched(masks), keys, corrections, smooth=smooth, kind="matte"),)


def _batched(masks: Tensor) -> Tensor:
    """Some nodes give a single mask with no batch."""
    return masks.reshape(-1, *masks.shape[-2:])


def _steadied(source: Tensor | None, frames: Tensor, keys: str, painted: Tensor | None, **options: Any) -> Tensor:
    from comfy.utils import ProgressBar

    bar = ProgressBar(len(frames))

    def on_progress(progress: Progress) -> None:
        bar.update_absolute(round(progress.done * len(frames)))  # which raises if the user has interrupted

    return sf.deflicker(source, frames, key=_keys(keys, painted), on_progress=on_progress, **options)


def _keys(text: str, painted: Tensor | None) -> list[int] | dict[int, Tensor]:
    words = text.replace(",", " ").split()
    if not all(map(str.isdecimal, words)):
        raise sf.SteadyframeError(f"The keys are {text!r}. Give frame numbers, such as: 0, 48")
    if painted is None:
        return list(map(int, words))
    if len(painted) != len(words):
        raise sf.SteadyframeError(f"There are {len(painted)} painted frames and {len(words)} keys. Give one for each.")
    return dict(zip(map(int, words), painted, strict=True))


NODE_CLASS_MAPPINGS = {node.__name__: node for node in (SteadyframeDeflicker, SteadyframeDeflickerMask)}
NODE_DISPLAY_NAME_MAPPINGS = {
    "SteadyframeDeflicker": "Deflicker (steadyframe)",
    "SteadyframeDeflickerMask": "Deflicker Mask (steadyframe)",
}
