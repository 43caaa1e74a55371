"""`.onnx` files, which can be run but not trained."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError, import_extra, warn
from steadyframe.models.conventions import Conventions
from steadyframe.models.formats.base import Loaded, LoadOptions, info_of_file, is_file
from steadyframe.storage import fingerprint_contents

_CUDA = "CUDAExecutionProvider"
_BYTES = "tensor(uint8)"
_TYPES = {"tensor(float)": torch.float32, "tensor(float16)": torch.float16, _BYTES: torch.uint8}


def detect(model: object) -> bool:
    return is_file(model, ".onnx")


def load(model: str, options: LoadOptions) -> Loaded:
    options.refuse_weights(model)
    network = OnnxNetwork(Path(model))
    if network.takes_bytes:
        options.refuse_conventions(f"{model} takes bytes", "normalize")
    why = "An ONNX model is a frozen graph, without gradients. Use the PyTorch model that it came from."
    return Loaded(network, network.conventions_for(options.conventions), info_of_file(Path(model), why_untrainable=why))


class OnnxNetwork(nn.Module):
    """It runs where its input lies, as far as the installed ONNX Runtime can."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path, self._session = path.absolute(), _open(path, [])
        self._sessions = {torch.device("cpu"): self._session}
        inputs = self._session.get_inputs()
        if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].type not in _TYPES:
            takes = " and ".join(f"{one.type} of shape {one.shape}" for one in inputs)
            raise SteadyframeError(
                f"{path} takes {takes}. Export it again for one batch of images, as floats or uint8."
            )
        self._input, shape = inputs[0], inputs[0].shape
        self._channels_last = shape[3] in (1, 3) and shape[1] not in (1, 3)
        self.takes_bytes = self._input.type == _BYTES
        self._batch = shape[0] if isinstance(shape[0], int) else None
        size = tuple(shape[1:3] if self._channels_last else shape[2:])
        self.input_size = size if all(isinstance(side, int) for side in size) else None

    def __deepcopy__(self, memo: object) -> "OnnxNetwork":
        return self

    def fingerprint(self) -> str:
        """Of the graph, and of the weights that it keeps in other files."""
        graph = import_extra("onnx", "onnx").load(self._path, load_external_data=False).graph
        others = {entry.value for one in graph.initializer for entry in one.external_data if entry.key == "location"}
        return fingerprint_contents([self._path, *(self._path.parent / name for name in sorted(others))])

    def conventions_for(self, given: Conventions) -> Conventions:
        """Bytes in or out mean 0..255, with no need to say so."""
        takes_bytes = self.takes_bytes
        gives_bytes = all(output.type == _BYTES for output in self._session.get_outputs())
        output_range = given.output_range or ("0..255" if gives_bytes else given.range if takes_bytes else None)
        return replace(given, range="0..255" if takes_bytes else given.range, output_range=output_range)

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        if self._batch and len(image) > 1:
            each = [self(one) for one in image.split(1)]
            return {name: torch.cat([torch.atleast_1d(one[name]) for one in each]) for name in each[0]}
        feed = image.permute(0, 2, 3, 1) if self._channels_last else image
        feed = feed.round().clamp(0, 255) if self.takes_bytes else feed
        if self._batch:
            feed = feed.expand(self._batch, -1, -1, -1)
        if image.device not in self._sessions:
            self._sessions[image.device] = self._session_for(image.device)
        feed = feed.to("cpu", _TYPES[self._input.type]).contiguous()
        values = self._sessions[image.device].run(None, {self._input.name: feed.numpy()})
        names = [output.name for output in self._session.get_outputs()]
        outputs = (self._channels_first(torch.from_numpy(value).to(image.device)) for value in values)
        return {
            name: output[: len(image)] if output.ndim else output for name, output in zip(names, outputs, strict=True)
        }

    def _session_for(self, device: torch.device) -> Any:
        if device.type == "cuda" and _CUDA in import_extra("onnxruntime", "onnx").get_available_providers():
            session = _open(self._path, [(_CUDA, {"device_id": device.index or 0})])
            if _CUDA in session.get_providers():  # without CUDA's libraries, it takes the CPU in silence
                return session
        way_out = " For the GPU, replace onnxruntime with onnxruntime-gpu." if device.type == "cuda" else ""
        warn(f"ONNX Runtime cannot use {device.type} here, so {self._path.name} runs on the CPU.{way_out}")
        return self._session

    def _channels_first(self, output: Tensor) -> Tensor:
        """Outputs are laid out as the input is, unless their shape plainly says otherwise."""
        if output.ndim != 4:
            return output
        first, last = output.shape[1], output.shape[3]
        is_last = last <= 4 < first or (self._channels_last and not first <= 4 < last)
        return output.permute(0, 3, 1, 2) if is_last else output


def _open(path: Path, providers: list[Any]) -> Any:
    runtime = import_extra("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()  # it ignores OMP_NUM_THREADS, by which workers share cores
    options.log_severity_level = 4  # the probe's failed shapes would fill the terminal
    try:
        return runtime.InferenceSession(path, options, [*providers, "CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise SteadyframeError(f"{path} is damaged, or ONNX Runtime cannot load it: {error}") from error
