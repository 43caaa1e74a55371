"""The one public network that steadyframe itself uses."""

from pathlib import Path

from huggingface_hub import hf_hub_download
from torch import Tensor

from steadyframe.errors import SteadyframeError, option
from steadyframe.models.formats.weights import read_content

_RESNET18 = "timm/resnet18.tv_in1k"
_REVISION = "bbd144b3e5565108aad885f145491d11bc6ce807"


def resnet18_weights() -> dict[str, Tensor]:
    """From Hugging Face's cache, and downloaded into it the first time."""
    try:
        path = hf_hub_download(_RESNET18, "model.safetensors", revision=_REVISION)
    except Exception as error:  # a broken download raises the errors of whichever client this release of the hub uses
        raise SteadyframeError(
            f"Keeping this model's style needs {_RESNET18}, which could not be fetched from Hugging Face. Either "
            f"connect, or set HF_HUB_CACHE to a folder that holds it; or pass {option('keep_style', False)} to let the "
            f"pattern change. The cause: {' '.join(str(error).split())}"
        ) from error
    return read_content(Path(path))[0]
