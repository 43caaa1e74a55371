"""`.onnx` files, which can be run but not trained."""

from pathlib import Path

import torch
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError, import_extra


class OnnxNetwork(nn.Module):
    def __init__(self, path: Path) -> None:
        super().__init__()
        runtime = import_extra("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.log_severity_level = 4  # the probe's failed shapes would fill the terminal
        providers = [p for p in runtime.get_available_providers() if p.startswith(("CUDA", "CPU"))]
        try:
            self._session = runtime.InferenceSession(path, options, providers)
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise SteadyframeError(f"{path} is damaged, or ONNX Runtime cannot load it: {error}") from error
        inputs = self._session.get_inputs()
        if len(inputs) != 1 or all(isinstance(side, int) for side in inputs[0].shape[-2:]):
            raise SteadyframeError(
                f"{path} takes only {' and '.join(str(one.shape) for one in inputs)}. "
                "Export it again for one image with a dynamic height and width."
            )
        self._input = inputs[0]

    def __deepcopy__(self, memo: object) -> "OnnxNetwork":
        return self

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        dtype = torch.float16 if self._input.type == "tensor(float16)" else torch.float32
        values = self._session.run(None, {self._input.name: image.to("cpu", dtype).numpy()})
        names = [output.name for output in self._session.get_outputs()]
        return {name: torch.from_numpy(value).to(image.device) for name, value in zip(names, values, strict=True)}
