"""A convolution that learns its filters' coefficients on a frame, and conversion of networks to and from it."""

import copy
import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError
from steadyframe.steerable.arguments import ConvGeometry, IntOrPair, conv_arguments
from steadyframe.steerable.frames import Frame

_ASSIGNMENTS = {"__set__", "__setitem__", "__iadd__", "__isub__", "__imul__", "__idiv__", "__itruediv__", "__ipow__"}


class FrameConv2d(ConvGeometry):
    """`nn.Conv2d` with each filter written as W = sum_n w_n v_n over the fixed atoms v_n of a frame (equation 1).

    On a frame that spans every kernel it computes the same functions as `nn.Conv2d`, and starts from the same
    one under the same seed. Training differs: with the atoms as the rows of F, a step of SGD moves the kernel by
    F'F times its gradient. The atoms are scaled so that trace(F'F) is the number of taps, as it is for pixels, so
    that a learning rate carries over.

    Args:
        frame: A name that `Frame.named` knows, a `Frame`, or atoms of shape (n, height, width).

    Attributes:
        coefficients: The learned w, (out_channels, in_channels / groups, n).
        atoms: The scaled v. They are in the `state_dict`, so a checkpoint brings its own frame.

    >>> conv = FrameConv2d(3, 8, 3, padding=1, frame="gaussian")
    >>> conv(torch.rand(1, 3, 20, 30)).shape
    torch.Size([1, 8, 20, 30])
    >>> conv.coefficients.shape, conv.weight.shape
    (torch.Size([8, 3, 16]), torch.Size([8, 3, 3, 3]))
    """

    atoms: Tensor

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntOrPair,
        stride: IntOrPair = 1,
        padding: IntOrPair | str = 0,
        dilation: IntOrPair = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        frame: str | Frame | Tensor = "gaussian",
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, padding_mode)
        self._frame_label = repr(frame) if isinstance(frame, str) else "custom"
        self._frame = _scaled_frame(frame, self.kernel_size)
        self.register_buffer("atoms", torch.empty(self._frame.atoms.shape, device=device, dtype=dtype))
        self.coefficients = nn.Parameter(self.atoms.new_empty(out_channels, in_channels // groups, len(self.atoms)))
        self.bias = nn.Parameter(self.atoms.new_empty(out_channels)) if bias else None
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draw the kernel as `nn.Conv2d` does. Drawn directly, the coefficients of a skewed frame blow up."""
        kernel = self.atoms.new_empty(*self.coefficients.shape[:2], *self.kernel_size)
        nn.init.kaiming_uniform_(kernel, a=math.sqrt(5))
        if self.bias is not None:
            bound = 1 / math.sqrt(kernel[0].numel())
            nn.init.uniform_(self.bias, -bound, bound)
        if not kernel.is_meta:
            # A frame that spans only some kernels keeps only that share of the variance.
            self._set_kernel(kernel * math.sqrt(math.prod(self.kernel_size) / self._frame.rank))

    @property
    def weight(self) -> Tensor:
        """The kernel in pixels, as `nn.Conv2d` holds it. It is computed on each access, and writing to it raises."""
        kernel = self._kernel()
        return kernel if torch.compiler.is_compiling() else kernel.as_subclass(ReadOnlyKernel)

    def _kernel(self) -> Tensor:
        # Large coefficients cancel on a skewed frame, so autocast may round the kernel but not its terms.
        device = self.atoms.device.type
        autocasting = device != "meta" and torch.is_autocast_enabled(device)
        with torch.autocast(device, enabled=False) if autocasting else nullcontext():
            return (self.coefficients @ self.atoms.flatten(1)).unflatten(-1, self.kernel_size)

    def forward(self, x: Tensor) -> Tensor:
        self._check_input(x)
        x, padding = self._pad(x)
        return F.conv2d(x, self._kernel(), self.bias, self.stride, padding, self.dilation, self.groups)

    @classmethod
    @torch.no_grad()
    def from_conv2d(cls, conv: nn.Conv2d, *, frame: str | Frame | Tensor = "gaussian") -> Self:
        """A layer that computes what `conv` does, up to rounding. Raises if the frame cannot express its kernel."""
        if not isinstance(conv, nn.Conv2d):
            raise SteadyframeError(f"from_conv2d takes an nn.Conv2d, got {type(conv).__name__}. Use to_frames.")
        kernel = conv.weight
        layer = cls(**conv_arguments(conv), device="meta", dtype=kernel.dtype, frame=frame)
        layer.to_empty(device=kernel.device).train(conv.training)
        layer._set_kernel(kernel)
        layer._check_reproduces(kernel)
        layer.coefficients.requires_grad_(kernel.requires_grad)
        layer.bias = _copy_of_bias(conv.bias)
        return layer

    @torch.no_grad()
    def to_conv2d(self) -> nn.Conv2d:
        """A plain `nn.Conv2d` that computes the same, with parameters of its own."""
        conv = nn.Conv2d(**conv_arguments(self), device="meta")
        conv.weight = nn.Parameter(self._kernel(), requires_grad=self.coefficients.requires_grad)
        conv.bias = _copy_of_bias(self.bias)
        return conv.train(self.training)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, frame={self._frame_label}"

    def _set_kernel(self, kernel: Tensor) -> None:
        self.atoms.copy_(self._frame.atoms)
        self.coefficients.copy_(kernel.cpu().double().flatten(2) @ self._frame.dual().atoms.flatten(1).T)

    def _check_reproduces(self, kernel: Tensor) -> None:
        if not kernel.isfinite().all():
            raise SteadyframeError("The kernel holds NaN or infinite values, which no frame can express.")
        wanted = kernel.cpu().double()
        error = (self._kernel().cpu().double() - wanted).norm()
        if error <= torch.finfo(kernel.dtype).eps ** 0.6 * wanted.norm():  # 7e-5 in float32
            return
        rank, taps = self._frame.rank, math.prod(self.kernel_size)
        if rank < taps:
            finding = f"does not span this kernel: its atoms cover {rank} of the {taps} dimensions"
            fix = "'gaussian', 'framelet', 'monomial', 'orthogonal' or 'pixel' at the default order"
        else:
            finding = f"is too ill-conditioned for this kernel in {kernel.dtype}"
            fix = "'orthogonal' or 'pixel', or convert in a wider dtype"
        raise SteadyframeError(
            f"The {self._frame_label} frame {finding}, and would change it by {error / wanted.norm():.3%}. Use {fix}."
        )


def to_frames(
    model: nn.Module, *, frame: str | Frame | Tensor | Sequence[str | Frame | Tensor] = "gaussian"
) -> nn.Module:
    """A copy of `model` with the same output, in which each `nn.Conv2d` is a `FrameConv2d`.

    Several frames alternate in the order of `model.modules()`. Section 4.1 uses `("gaussian", "framelet")`.

    A 1x1 convolution has nothing to gain and stays as it is. So does one that a swap would alter: a subclass of
    `nn.Conv2d`, or one whose weight is parametrized or is tied to another module's.

    >>> model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Conv2d(8, 8, 1), nn.Conv2d(8, 3, 5))
    >>> to_frames(model, frame=("gaussian", "framelet"))
    Sequential(
      (0): FrameConv2d(3, 8, kernel_size=(3, 3), frame='gaussian')
      (1): Conv2d(8, 8, kernel_size=(1, 1), stride=(1, 1))
      (2): FrameConv2d(8, 3, kernel_size=(5, 5), frame='framelet')
    )
    """
    frames = list(frame) if isinstance(frame, Sequence) and not isinstance(frame, str) else [frame]
    if not frames:
        raise SteadyframeError(f"to_frames needs at least one frame, such as 'gaussian', got {frame!r}.")
    owners = Counter(id(parameter) for module in model.modules() for parameter in module.parameters(recurse=False))
    next_frames = itertools.cycle(frames)
    swaps: dict[nn.Module, nn.Module] = {}
    for name, module in model.named_modules():
        if type(module) is nn.Conv2d and module.kernel_size != (1, 1) and owners[id(module.weight)] == 1:
            try:
                swaps[module] = FrameConv2d.from_conv2d(module, frame=next(next_frames))
            except SteadyframeError as error:
                raise SteadyframeError(f"Cannot convert {name or 'the layer'}, {module}. {error}") from None
    return _copy_with_swaps(model, swaps)


def to_pixels(model: nn.Module) -> nn.Module:
    """A copy of `model` with the same output, in which each `FrameConv2d` is a plain `nn.Conv2d`.

    After `to_frames` and any amount of training, its `state_dict` loads into the original network.
    """
    return _copy_with_swaps(model, {old: old.to_conv2d() for old in model.modules() if type(old) is FrameConv2d})


def _copy_with_swaps(model: nn.Module, swaps: dict[nn.Module, nn.Module]) -> nn.Module:
    # Seeding deepcopy's memo swaps every reference: a layer used twice, one kept in a plain list, the model itself.
    memo: dict[int, Any] = {id(old): new for old, new in swaps.items()}
    for module in model.modules():
        for value in vars(module).values():
            if isinstance(value, Tensor) and not value.is_leaf:  # left by weight_norm or pruning; deepcopy refuses it
                memo[id(value)] = value.detach().clone()
    for old, new in swaps.items():
        # Hooks and the user's own attributes are part of what the layer computes.
        for name, value in vars(old).items():
            if "hook" in name or not (name.startswith("_") or name in vars(new)):
                setattr(new, name, copy.deepcopy(value, memo))
        new.bias = copy.deepcopy(old.bias, memo)
    return copy.deepcopy(model, memo)


def _scaled_frame(frame: str | Frame | Tensor, kernel_size: tuple[int, int]) -> Frame:
    if isinstance(frame, Tensor):
        frame = Frame(frame)
    elif not isinstance(frame, Frame):
        frame = Frame.named(frame, kernel_size)
    if frame.kernel_size != kernel_size:
        raise SteadyframeError(f"The frame's atoms are {frame.kernel_size}, but kernel_size is {kernel_size}.")
    return Frame(frame.atoms * (math.sqrt(math.prod(kernel_size)) / frame.atoms.norm()))


def _copy_of_bias(bias: Tensor | None) -> nn.Parameter | None:
    return None if bias is None else nn.Parameter(bias.detach().clone(), requires_grad=bias.requires_grad)


class ReadOnlyKernel(nn.Parameter):
    """`FrameConv2d.weight`. It is computed on each access, so a write would be lost, and raises instead.

    Its views and its `.data` refuse writes too. Anything computed, copied or saved from it is a plain tensor. It is a
    `Parameter` only in type, so that it compares with `nn.Conv2d`'s weight.
    """

    def __repr__(self) -> str:  # type: ignore[override]
        return repr(_plain(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _plain(self).detach().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Tensor:
        return _plain(self).detach().clone()

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, name = kwargs or {}, func.__name__
        in_place = name in _ASSIGNMENTS or (name.endswith("_") and not name.endswith("__")) or kwargs.get("inplace")
        first = next(iter([*args, *kwargs.values()]))
        if isinstance(first if in_place else kwargs.get("out"), cls):
            raise SteadyframeError(
                "FrameConv2d.weight is computed from the layer's coefficients, so writing to it would do nothing. To "
                "set the kernel, initialize an nn.Conv2d and convert it with FrameConv2d.from_conv2d or to_frames. To "
                "freeze it, use layer.coefficients. For a copy to work on, use layer.weight.clone()."
            )
        result = func(*_plain(args), **{key: _plain(value) for key, value in kwargs.items()})
        return _guard_views(result, first) if isinstance(first, cls) else result


def _plain(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_plain(item) for item in value)
    return value.as_subclass(Tensor) if isinstance(value, ReadOnlyKernel) else value


def _guard_views(result: Any, kernel: Tensor) -> Any:
    if type(result) in (list, tuple):
        return type(result)(_guard_views(item, kernel) for item in result)
    is_view = type(result) is Tensor and result.untyped_storage() is kernel.untyped_storage()
    return result.as_subclass(ReadOnlyKernel) if is_view else result
