"""`hf:ORG/NAME[@REVISION]`, and folders from `save_pretrained`. Only transformers' own code runs, never the hub's."""

import hashlib
import importlib.util
import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from steadyframe.errors import SteadyframeError, import_extra, some
from steadyframe.models.formats.base import Loaded, LoadOptions, ModelInfo
from steadyframe.models.geometry import Geometry, Size, resized
from steadyframe.models.hub import download
from steadyframe.progress import OnProgress

_PREFIX = "hf:"
_CONFIG = "config.json"
_SETTINGS = (_CONFIG, "preprocessor_config.json", "processor_config.json")
_WEIGHTS = (
    ("model.safetensors", "model-*.safetensors", "model.safetensors.index.json"),
    ("pytorch_model.bin", "pytorch_model-*.bin", "pytorch_model.bin.index.json"),
)
"""The first form that a model has is taken."""


def detect(model: object) -> bool:
    """The user's own hf.py may hold a factory."""
    if not isinstance(model, str):
        return False
    return Path(model).is_dir() or (model.startswith(_PREFIX) and ("/" in model or not Path("hf.py").exists()))


def load(model: str, options: LoadOptions) -> Loaded:
    options.refuse_weights(model)
    options.refuse_conventions("its own files say what it takes and gives", "range", "normalize", "bgr", "output")
    if is_folder := Path(model).is_dir():
        folder, origin = Path(model), str(Path(model).absolute())
    else:
        folder, origin = _fetched(model, options.on_progress)
    network = _read(folder, model)
    info = ModelInfo(
        origin=origin,
        title=Path(origin).name if is_folder else model,
        files=tuple(_files(folder, *_SETTINGS, *_WEIGHTS[0], *_WEIGHTS[1])) if is_folder else (),
        container=SavedFolder(network.processor),
        weights_in="model",
        why_untraceable="Its pre-processing is no part of its graph. Optimum exports transformers' models.",
        geometry=network.geometry(),
        kind=network.kind,
        labels=network.labels,
        takes_srgb=True,
    )
    return Loaded(network, replace(options.conventions, output_range=options.conventions.output_range or "0..1"), info)


@dataclass(frozen=True)
class SavedFolder:
    processor: Any
    suffixes: tuple[str, ...] = ()

    def write(self, network: Any, path: Path) -> None:
        with _quiet():
            network.save_pretrained(path)
            self.processor.save_pretrained(path)


class TaskNetwork(nn.Module):
    """A model with its own processor before it. A subclass for each task brings the output to the frame."""

    auto_class: ClassVar[str]
    kind: str
    labels: tuple[str, ...] = ()

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__()
        self.model, self.processor = model, processor

    def geometry(self) -> Geometry:
        return Geometry(in_channels=3, out_channels=len(self.labels) or 1, batched=True, fixed_output=True)

    def fingerprint(self) -> str:
        settings = self.model.config.to_diff_dict(), self.processor.to_dict()
        text = json.dumps(settings, sort_keys=True, default=str)
        kept = json.loads(text, object_hook=lambda one: _without(one, "transformers_version", "_name_or_path"))
        return hashlib.sha256(repr(kept).encode()).hexdigest()

    def outputs_for(self, image: Tensor) -> Any:
        return self.model(pixel_values=self._processed(image.detach()).to(image.device), return_dict=True)

    def without_padding(self, output: Tensor, size: Size) -> Tensor:
        """Some processors put a border around the picture, and stretch that over it with the rest of the output."""
        if not getattr(self.processor, "do_pad", False):
            return output
        black, white = self._processed(torch.arange(2.0).view(2, 1, 1, 1).expand(2, 3, *size))
        is_picture = (black != white).any(0)
        for axis in (0, 1):
            inside = is_picture.any(1 - axis).nonzero().flatten().tolist()
            scale = output.shape[axis - 2] / is_picture.shape[axis]
            start, end = round(inside[0] * scale), round((inside[-1] + 1) * scale)
            output = output.narrow(axis - 2, start, end - start)
        return output

    def _processed(self, image: Tensor) -> Tensor:
        changes = {}
        if getattr(self.processor, "do_center_crop", False):  # which would lose the frame's edges
            crop, changes = self.processor.crop_size, {"do_center_crop": False, "do_resize": False}
            image = resized(image, (crop["height"], crop["width"]))
        pictures = image.clamp(0, 1).mul(255).float().cpu().numpy()
        if getattr(self.processor, "do_resize", False):  # with Pillow, which takes bytes
            pictures = pictures.round().astype(np.uint8)
        inputs = self.processor(list(pictures), input_data_format="channels_first", return_tensors="pt", **changes)
        return inputs["pixel_values"].float()


class DepthEstimation(TaskNetwork):
    auto_class, kind = "AutoModelForDepthEstimation", "depth"

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__(model, processor)
        self._removes_padding = "source_sizes" in inspect.signature(processor.post_process_depth_estimation).parameters
        if self._removes_padding and not importlib.util.find_spec("torchvision"):
            raise ImportError("Its processor needs torchvision.")

    def forward(self, image: Tensor) -> Tensor:
        outputs, size = self.outputs_for(image), (image.shape[2], image.shape[3])
        if not self._removes_padding:
            outputs.predicted_depth = self.without_padding(outputs.predicted_depth, size)
        sizes = {"source_sizes" if self._removes_padding else "target_sizes": [size] * len(image)}
        results = self.processor.post_process_depth_estimation(outputs, **sizes)
        return torch.stack([result["predicted_depth"].reshape(1, *size) for result in results])


class SemanticSegmentation(TaskNetwork):
    auto_class = "AutoModelForSemanticSegmentation"

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__(model, processor)
        self.labels = tuple(str(name) for _, name in sorted(model.config.id2label.items()))
        self.kind = "classes" if len(self.labels) > 1 else "matte"

    def forward(self, image: Tensor) -> Tensor:
        size = (image.shape[2], image.shape[3])
        logits = self.without_padding(self.outputs_for(image).logits, size)
        # They may fill a gigabyte once enlarged, so they take the layout of a frame first.
        logits = F.interpolate(logits.contiguous(memory_format=torch.channels_last), size, mode="bilinear")
        return logits.sigmoid() if self.kind == "matte" else logits


class ImageToImage(TaskNetwork):
    auto_class, kind = "AutoModelForImageToImage", "picture"

    def geometry(self) -> Geometry:
        config = self.model.config
        channels = {"in_channels": config.num_channels, "out_channels": config.num_channels_out}
        return Geometry(**channels, scale=Fraction(config.upscale), batched=True)

    def forward(self, image: Tensor) -> Tensor:
        height, width = (side * self.model.config.upscale for side in image.shape[2:])
        return self.outputs_for(image).reconstruction[..., :height, :width]  # its processor pads below and to the right


_TASKS: dict[str, type[TaskNetwork]] = {
    "ForDepthEstimation": DepthEstimation,
    "ForSemanticSegmentation": SemanticSegmentation,
    "ForImageSuperResolution": ImageToImage,
}
"""By how the name of the model's class ends."""


def _fetched(name: str, on_progress: OnProgress) -> tuple[Path, str]:
    """Its folder, and a name for this very commit. A model that will not do is refused before its weights come."""
    repository, _, revision = name.removeprefix(_PREFIX).partition("@")
    if repository.count("/") != 1:
        raise SteadyframeError(f"{name} names no model. Write it as hf:ORG/NAME, or hf:ORG/NAME@REVISION.")
    import_extra("transformers", "transformers")
    folder = download(repository, revision or None, _SETTINGS, on_progress)
    _task_and_config(folder, name)
    for patterns in _WEIGHTS:
        if _files(download(repository, folder.name, patterns, on_progress), *patterns):
            break
    return folder, f"{_PREFIX}{repository}@{folder.name}"


def _task_and_config(folder: Path, name: str) -> tuple[type[TaskNetwork], dict[str, Any]]:
    as_function = "Call it in a function of one image, and name that as file.py:name."
    if not (folder / _CONFIG).is_file():
        raise SteadyframeError(f"{name} has no {_CONFIG}, so it is not a model of transformers. {as_function}")
    try:  # "attn_implementation" and its like can name a kernel on the hub, which is code
        config = json.loads((folder / _CONFIG).read_bytes(), object_hook=lambda one: _without(one, "_implementation"))
        classes = [str(one) for one in config.get("architectures") or ()]
    except (ValueError, AttributeError) as error:
        raise SteadyframeError(f"The {_CONFIG} of {name} is damaged. Download or copy it again.") from error
    is_known = config.get("model_type") in import_extra("transformers", "transformers").CONFIG_MAPPING
    task = next((task for ending, task in _TASKS.items() if any(one.endswith(ending) for one in classes)), None)
    if config.get("quantization_config") or (config.pop("auto_map", None) and not (is_known and task)):
        raise SteadyframeError(
            f"{name} needs code from outside transformers, which steadyframe never runs. If you trust it: {as_function}"
        )
    if not task:
        raise SteadyframeError(
            f"{name} is a {some(classes) or 'model with no stated task'}, and not one for depth estimation, semantic "
            f"segmentation or image to image. {as_function}"
        )
    if not is_known:
        raise SteadyframeError(f"{name} is a {some(classes)}, which the installed transformers lacks. Upgrade that.")
    return task, config


def _read(folder: Path, name: str) -> TaskNetwork:
    task, settings = _task_and_config(folder, name)
    if not _files(folder, *_SETTINGS[1:]):
        raise SteadyframeError(
            f"{name} has no {_SETTINGS[1]} to say what it takes. Call save_pretrained on its image processor too."
        )
    transformers = import_extra("transformers", "transformers")
    try:
        with _quiet():
            config = transformers.CONFIG_MAPPING[settings["model_type"]].from_dict(settings)
            processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
            model, report = getattr(transformers, task.auto_class).from_pretrained(
                folder, config=config, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
            )
            network = task(model, processor)
    except Exception as error:  # its errors share no other base
        raise SteadyframeError(f"transformers cannot load {name}: {' '.join(str(error).split())}") from error
    if missing := sorted(report["missing_keys"]):
        raise SteadyframeError(f"{name} has no weights for {some(missing)}, so its output would be random.")
    return network


def _files(folder: Path, *patterns: str) -> list[Path]:
    return [file for pattern in patterns for file in sorted(folder.glob(pattern))]


def _without(settings: dict[str, Any], *parts: str) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if not any(part in key for part in parts)}


@contextmanager
def _quiet() -> Iterator[None]:
    logging = import_extra("transformers", "transformers").logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
