"""The one public network that steadyframe itself uses."""

from pathlib import Path

from torch import Tensor

from steadyframe.errors import SteadyframeError, import_extra
from steadyframe.models.formats.weights import read_content

_RESNET18 = "timm/resnet18.tv_in1k"
_REVISION = "bbd144b3e5565108aad885f145491d11bc6ce807"


def resnet18_weights() -> dict[str, Tensor]:
    """From Hugging Face's cache, and downloaded into it the first time."""
    hub = import_extra("huggingface_hub", "style")
    try:
        path = hub.hf_hub_download(_RESNET18, "model.safetensors", revision=_REVISION)
    except OSError as error:
        raise SteadyframeError(
            f"--keep-style could not fetch {_RESNET18} from Hugging Face. Check the connection, or set HF_HUB_CACHE "
            f"to a writable folder that holds it. The cause: {error}"
        ) from error
    return read_content(Path(path))[0]
