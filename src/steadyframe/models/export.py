"""Export a network for deployment, and check the file before it appears."""

import contextlib
import io
import logging
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from steadyframe.errors import SteadyframeError, import_extra, require
from steadyframe.models.formats.exported_program import read_program
from steadyframe.models.formats.onnx_model import OnnxNetwork
from steadyframe.models.formats.weights import SAFETENSORS, plain_weights
from steadyframe.models.load import copy_of
from steadyframe.models.model import Model
from steadyframe.storage import check_output, staged, write_errors

_TOLERANCE = 1e-3
_EXAMPLE_SIZE = (96, 128)
_CHECKED_SIZES = ((72, 104), (161, 117))


@dataclass(frozen=True)
class Exported:
    path: Path
    checked_sizes: tuple[tuple[int, int], ...]
    largest_difference: float
    """Between the file's output and the model's, where 1 is the whole range."""

    def __str__(self) -> str:
        sizes = " and ".join(f"{width}x{height}" for height, width in self.checked_sizes)
        return f"Wrote {self.path}. At {sizes} it differs from the model by at most {self.largest_difference:.1e}."


def export(model: Model, path: Path, *, force: bool = False) -> Exported:
    """The file holds the network itself, with its own conventions, for the CPU."""
    require(path.suffix in _EXPORTERS, "The output's ending", path.suffix, f"one of {', '.join(_EXPORTERS)}")
    if reason := model.info.why_untrainable or (path.suffix != SAFETENSORS and model.info.why_untraceable):
        raise SteadyframeError(f"{model.title} cannot be exported as {path.suffix}. {reason}")
    check_output(path, force=force, inputs=model.files)
    model = copy_of(model).to("cpu")
    sizes = (model.geometry.fixed_input,) if model.geometry.fixed_input else _CHECKED_SIZES
    with staged(path) as draft:
        with write_errors(path):
            reloaded = _EXPORTERS[path.suffix](model, draft)
        difference = max(_difference(model, reloaded, size) for size in sizes)
        if not difference <= _TOLERANCE:
            raise SteadyframeError(
                f"The exported model differs from the original by {difference:.2g}, so {path} was not written. "
                "Look for randomness in the model, or for code that depends on the image's size or values."
            )
    return Exported(path, sizes, difference)


def _to_safetensors(model: Model, path: Path) -> nn.Module:
    reloaded = copy_of(model.network)
    holder = model.info.saved_part(reloaded)
    plain_weights(holder).write(holder, path)
    holder.load_state_dict(safetensors.torch.load_file(path))
    return reloaded


def _to_program(model: Model, path: Path) -> nn.Module:
    buffer = io.BytesIO()
    with _tracing(path):
        torch.export.save(_trace(model), buffer)
    path.write_bytes(buffer.getvalue())
    return read_program(path)[0]


def _to_onnx(model: Model, path: Path) -> nn.Module:
    import_extra("onnxscript", "onnx")
    import_extra("onnxruntime", "onnx")
    with _tracing(path):
        program = torch.onnx.export(_trace(model), input_names=["image"], verbose=False)
    assert program is not None
    path.write_bytes(program.model_proto.SerializeToString())
    return OnnxNetwork(path)


_EXPORTERS: dict[str, Callable[[Model, Path], nn.Module]] = {
    ".onnx": _to_onnx,
    ".pt2": _to_program,
    SAFETENSORS: _to_safetensors,
}


def _trace(model: Model) -> ExportedProgram:
    example = _input(model, _EXAMPLE_SIZE, batch=2 if model.geometry.batched else 1)
    dynamic = {0: Dim.AUTO} | ({} if model.geometry.fixed_input else {2: Dim.DYNAMIC, 3: Dim.DYNAMIC})
    return torch.export.export(model.network, (example,), dynamic_shapes=(dynamic,))


@contextlib.contextmanager
def _tracing(path: Path) -> Iterator[None]:
    """Quieten the exporters, and reduce a failure's pages of text to the operation at fault."""
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    except SteadyframeError:
        raise
    except Exception as error:  # the model ran when it was probed, so this is the exporter's refusal
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        reason = re.sub(r"\s+", " ", str(cause).strip().split("\n\n")[0])[:500]
        raise SteadyframeError(
            f"The model cannot be exported as {path.suffix} for any height and width. {reason} "
            "Rewrite that operation, or export the weights alone as .safetensors."
        ) from error
    finally:
        logging.disable(logging.NOTSET)


def _input(model: Model, size: tuple[int, int], batch: int = 1) -> Tensor:
    shape = (batch, model.geometry.in_channels, *model.geometry.input_size(size))
    return model.conventions.to_network(torch.rand(shape, generator=torch.Generator().manual_seed(0)))


@torch.no_grad()
def _difference(model: Model, reloaded: nn.Module, size: tuple[int, int]) -> float:
    original = model.network(_input(model, size))
    try:
        result = reloaded(_input(model, size))
    except Exception as error:  # the runtimes' errors share no other base
        raise SteadyframeError(f"The exported model fails at {size[1]}x{size[0]}: {error}") from error
    if isinstance(reloaded, OnnxNetwork):  # ONNX gives the same tensors, in a flat list under names of its own
        values = list(result.values())
        result = dict(zip(original, values, strict=False)) if isinstance(original, dict) else values
    expected, found = (model.conventions.from_network(one) for one in (original, result))
    if expected.shape != found.shape:
        return float("inf")
    return float(((found - expected).abs().max() / expected.abs().max().clamp_min(1)).nan_to_num(float("inf")))
