"""The default dynamic layer as one CPU operator, with its backward pass written out.

Left to autograd, the layer spends most of its time moving some ninety full-size maps through memory. This works on
a few images at a time, in place, so that the maps stay in the cache, and keeps only what is dear to compute again.
Being a custom operator, it runs unchanged under `torch.compile`. `_definition` says what it computes.

Maps here are (channels, pixels), and a complex one is its real rows above its imaginary rows.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd import forward_ad

from steadyframe.steerable.harmonics import HarmonicBasis
from steadyframe.steerable.pose import SOFTNESS
from steadyframe.steerable.pose_networks import PixelwiseNetwork

_PIXELS_AT_ONCE = 4096


def can_fuse(x: Tensor) -> bool:
    """Exporters, autocast, `torch.func` and forward-mode derivatives all need to see ordinary operators."""
    return (
        x.device.type == "cpu"
        and x.dtype in (torch.float32, torch.float64)
        and not (torch.is_autocast_enabled("cpu") or torch.compiler.is_exporting())
        and not torch.jit.is_tracing()  # type: ignore[attr-defined]
        and not torch._C._are_functorch_transforms_active()
        and forward_ad._current_level < 0
    )


def fused_layer(
    x: Tensor,
    kernels: Sequence[Tensor],
    weights: Sequence[Tensor],
    bias: Tensor | None,
    network: PixelwiseNetwork,
    basis: HarmonicBasis,
    geometry: Sequence[int],
) -> Tensor:
    """`kernels` and `weights` hold one tensor for each part of each harmonic; `geometry` is as in `_respond`."""
    first_layer = network.first.weight.chunk(len(weights), dim=1)
    banks, matrices = [], []
    for m in range(basis.order + 1):
        parts, mixing = [], []
        for harmonic in basis.harmonics:
            if harmonic.m == m == 0:
                parts.append(harmonic.real)
                mixing.append(weights[harmonic.real])
            elif harmonic.m == m:  # conj(weight) * response
                parts += [harmonic.real, harmonic.imag]
                real, imag = weights[harmonic.real], weights[harmonic.imag]
                mixing += [torch.cat([real, -imag]), torch.cat([imag, real])]
        banks.append(torch.cat([kernels[part] for part in parts]))
        # The pose network's first layer reads the same responses, so its rows join the same matrix product.
        matrices.append(torch.cat([torch.cat([first_layer[part] for part in parts], dim=1), torch.cat(mixing, dim=1)]))
    parameters = [
        x.new_zeros(len(weights[0])) if bias is None else bias,
        network.first.bias,
        *(network.second.weight, network.second.bias, network.last.weight, network.last.bias),
        *matrices,
    ]
    training = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (x, *parameters))
    return _forward(x, banks, parameters, list(geometry), training)[0]


def _definition(x: Tensor, banks: list[Tensor], parameters: list[Tensor], geometry: list[int]) -> Tensor:
    """y = bias + sum_m Re(conj(u)^m mixed_m), where u is the predicted direction. Second derivatives use this.

    Each m has one bank of depthwise kernels, which reads as many copies of x as it has atoms, and one matrix.
    """
    bias, b1, w2, b2, w3, b3, *matrices = parameters
    products = [
        F.linear(_respond(x.repeat(1, len(bank) // x.shape[1], 1, 1), bank, geometry).movedim(1, -1), matrix)
        for bank, matrix in zip(banks, matrices, strict=True)
    ]
    first = sum((product[..., : len(b1)] for product in products), b1)
    vx, vy = F.linear(F.silu(F.linear(F.silu(first), w2, b2)), w3, b3).chunk(2, dim=-1)
    conj_u = torch.complex(vx, -vy) * torch.rsqrt(vx**2 + vy**2 + SOFTNESS**2)
    unturned, *mixed = (product[..., len(b1) :] for product in products)
    turned = torch.zeros_like(conj_u)
    for values in reversed(mixed):
        turned = conj_u * (turned + torch.complex(*values.chunk(2, dim=-1)))
    return (bias + unturned + turned.real).movedim(-1, 1)


@torch.library.custom_op("steadyframe::dynamic_steerable_conv2d", mutates_args=())
def _forward(
    x: Tensor, banks: list[Tensor], parameters: list[Tensor], geometry: list[int], training: bool
) -> tuple[Tensor, Tensor]:
    """The output, and the rows that the backward pass needs: u, dy/dv, and both hidden layers before activation."""
    bias, b1, w2, b2, w3, b3, *matrices = parameters
    y, kept = _allocate(x, banks, parameters, geometry, training)
    outputs, hidden = len(bias), len(b1)
    for images, products in _chunks(y, hidden, len(banks) - 1):
        copies = _copies(x[images], banks)
        for bank, matrix, product in zip(banks, matrices, products, strict=True):
            torch.mm(matrix, _by_pixel(_respond(copies[len(bank)], bank, geometry)).T, out=product)

        rows = _rows_of(kept, images, y) if training else x.new_empty(_kept_rows(parameters), products[0].shape[1])
        u, slope, first, second = rows.split([2 * outputs, 2 * outputs, hidden, hidden])
        torch.add(products[0][:hidden], b1[:, None], out=first)
        for product in products[1:]:
            first += product[:hidden]
        torch.addmm(b2[:, None], w2, F.silu(first), out=second)
        ux, uy = torch.addmm(b3[:, None], w3, F.silu(second), out=u).chunk(2)
        shrink = (ux * ux).addcmul_(uy, uy).add_(SOFTNESS**2).rsqrt_()
        ux.mul_(shrink)
        uy.mul_(shrink)

        total, *mixed = (product[hidden:] for product in products)
        p, q = mixed[0].chunk(2)
        _horner(mixed, ux, uy)
        total.addcmul_(ux, p).addcmul_(uy, q)
        torch.add(_by_image(total, y[images]), bias[:, None, None], out=y[images])
        if training:
            _horner(mixed, ux, uy)  # a second pass leaves the derivative, dy/du
            radial = torch.mul(ux, p, out=total).addcmul_(uy, q)
            torch.mul(p.addcmul_(ux, radial, value=-1), shrink, out=slope[:outputs])
            torch.mul(q.addcmul_(uy, radial, value=-1), shrink, out=slope[outputs:])
    return y, kept


@torch.library.custom_op("steadyframe::dynamic_steerable_conv2d_backward", mutates_args=())
def _backward(
    grad: Tensor,
    x: Tensor,
    banks: list[Tensor],
    parameters: list[Tensor],
    kept: Tensor,
    geometry: list[int],
    for_input: bool,
) -> list[Tensor]:
    """The gradients of x (left unwritten unless `for_input`) and of the parameters."""
    bias, b1, w2, _, w3, _, *matrices = parameters
    grads = [torch.empty_like(x), *(torch.zeros_like(tensor) for tensor in parameters)]
    d_x, d_bias, d_b1, d_w2, d_b2, d_w3, d_b3, *d_matrices = grads
    outputs, hidden = len(bias), len(b1)
    for images, d_products in _chunks(grad, hidden, len(banks) - 1):
        u, slope, first, second = _rows_of(kept, images, grad).split([2 * outputs, 2 * outputs, hidden, hidden])
        g, *d_mixed = (d_product[hidden:] for d_product in d_products)
        _by_image(g, grad[images]).copy_(grad[images])
        d_bias += g.sum(1)

        d_hidden = _scale(slope, g, out=d_mixed[0])
        for weight, d_weight, d_b, before in ((w3, d_w3, d_b3, second), (w2, d_w2, d_b2, first)):
            d_weight.addmm_(d_hidden, F.silu(before).T)
            d_b += d_hidden.sum(1)
            d_hidden = torch.ops.aten.silu_backward(weight.T @ d_hidden, before)
        d_b1 += d_hidden.sum(1)
        for d_product in d_products:
            d_product[:hidden] = d_hidden

        _scale(u, g, out=d_mixed[0])  # harmonic m gets g u^m
        for lower, higher in itertools.pairwise(d_mixed):
            _multiply(lower, u, out=higher)

        copies, d_pixels = _copies(x[images], banks), None
        for bank, matrix, d_matrix, d_product in zip(banks, matrices, d_matrices, d_products, strict=True):
            maps = _respond(copies[len(bank)], bank, geometry).contiguous(memory_format=torch.channels_last)
            d_matrix.addmm_(d_product, _by_pixel(maps))
            if for_input:  # the responses' gradient takes their place
                torch.mm(d_product.T, matrix, out=_by_pixel(maps))
                for part in _respond_backward(maps, copies[len(bank)], bank, geometry).split(x.shape[1], dim=1):
                    d_pixels = part if d_pixels is None else d_pixels.add_(part)
        if d_pixels is not None:
            d_x[images] = d_pixels
    return grads


@_forward.register_fake
def _allocate(
    x: Tensor, banks: list[Tensor], parameters: list[Tensor], geometry: list[int], training: bool
) -> tuple[Tensor, Tensor]:
    *strides, pad_rows, pad_columns, dilation = geometry
    height, width = (
        (size + 2 * padding - dilation * (banks[0].shape[-1] - 1) - 1) // stride + 1
        for size, padding, stride in zip(x.shape[2:], (pad_rows, pad_columns), strides, strict=True)
    )
    y = x.new_empty(x.shape[0], parameters[0].shape[0], max(height, 0), max(width, 0))
    return y, x.new_empty(x.shape[0] * y.shape[2] * y.shape[3] * _kept_rows(parameters) if training else 0)


@_backward.register_fake
def _allocate_gradients(
    grad: Tensor, x: Tensor, banks: list[Tensor], parameters: list[Tensor], *_: Any
) -> list[Tensor]:
    return [torch.empty_like(tensor) for tensor in (x, *parameters)]


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    x, banks, parameters, ctx.geometry, _ = inputs
    ctx.bank_count = len(banks)
    ctx.save_for_backward(x, output[1], *banks, *parameters)
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, grad: Tensor | None, _: None) -> tuple[Any, ...]:
    x, kept, *others = ctx.saved_tensors
    banks, parameters = others[: ctx.bank_count], others[ctx.bank_count :]
    grads: list[Any]
    if grad is None:
        grads = [None] * (1 + len(parameters))
    elif torch.is_grad_enabled():  # create_graph=True
        # Fresh views, so that a parameter which also made x gets only this layer's share of its gradient.
        inputs = [tensor.view_as(tensor) for tensor in (x, *parameters)]
        y = _definition(inputs[0], banks, inputs[1:], ctx.geometry)
        found = iter(torch.autograd.grad(y, [each for each in inputs if each.requires_grad], grad, create_graph=True))
        grads = [next(found) if each.requires_grad else None for each in inputs]
    else:
        grads = _backward(grad, x, banks, parameters, kept, ctx.geometry, ctx.needs_input_grad[0])
    return grads[0] if ctx.needs_input_grad[0] else None, [None] * len(banks), list(grads[1:]), None, None


_forward.register_autograd(_differentiate, setup_context=_remember)


def _respond(x: Tensor, kernel: Tensor, geometry: list[int]) -> Tensor:
    """`geometry` is two strides, two paddings and one dilation."""
    return F.conv2d(x, kernel, None, geometry[:2], geometry[2:4], geometry[4], len(kernel))


def _respond_backward(grad: Tensor, x: Tensor, kernel: Tensor, geometry: list[int]) -> Tensor:
    # torch.nn.grad.conv2d_input would lose the channels-last layout of x, and with it the fast kernel.
    arguments = (geometry[:2], geometry[2:4], geometry[4:] * 2, False, [0, 0], len(kernel), [True, False, False])
    return torch.ops.aten.convolution_backward(grad, x, kernel, None, *arguments)[0]


def _horner(coefficients: list[Tensor], ux: Tensor, uy: Tensor) -> None:
    """Horner's rule in conj(u), in place: the first coefficient becomes the polynomial's value."""
    for n in reversed(range(len(coefficients) - 1)):
        (real, imag), (a, b) = coefficients[n].chunk(2), coefficients[n + 1].chunk(2)
        real.addcmul_(ux, a).addcmul_(uy, b)
        imag.addcmul_(ux, b).addcmul_(uy, a, value=-1)


def _scale(values: Tensor, factor: Tensor, *, out: Tensor) -> Tensor:
    """A complex map times a real one."""
    torch.mul(values.unflatten(0, (2, -1)), factor, out=out.unflatten(0, (2, -1)))
    return out


def _multiply(left: Tensor, right: Tensor, *, out: Tensor) -> None:
    (a, b), (c, d), (real, imag) = left.chunk(2), right.chunk(2), out.chunk(2)
    torch.mul(a, c, out=real).addcmul_(b, d, value=-1)
    torch.mul(a, d, out=imag).addcmul_(b, c)


def _chunks(y: Tensor, hidden: int, order: int) -> Iterator[tuple[slice, list[Tensor]]]:
    """A few images at a time, each time with the same room for one matrix product for each m."""
    batch, outputs, height, width = y.shape
    step = max(1, min(batch, _PIXELS_AT_ONCE // max(1, height * width)))
    # Rows that lie a power of two apart would compete for the same lines of the cache.
    room = [y.new_empty(hidden + outputs * (2 if m else 1), step * height * width + 16) for m in range(order + 1)]
    for start in range(0, batch, step):
        count = min(step, batch - start)
        yield slice(start, start + count), [rows[:, : count * height * width] for rows in room]


def _copies(x: Tensor, banks: list[Tensor]) -> dict[int, Tensor]:
    """Channels-last copies of x, side by side, for each number of channels that a bank reads."""
    pixels = x.movedim(1, -1)
    rows = pixels.flatten(0, 2).contiguous()  # for one image a matrix transpose, which torch copies fastest
    return {
        width: torch.cat([rows] * (width // x.shape[1]), dim=1).view(*pixels.shape[:3], width).movedim(-1, 1)
        for width in {len(bank) for bank in banks}
    }


def _by_image(rows: Tensor, like: Tensor) -> Tensor:
    return rows.unflatten(1, (len(like), *like.shape[2:])).transpose(0, 1)


def _by_pixel(maps: Tensor) -> Tensor:
    return maps.movedim(1, -1).flatten(0, 2)


def _kept_rows(parameters: list[Tensor]) -> int:
    bias, b1, *_ = parameters
    return 4 * bias.shape[0] + 2 * b1.shape[0]


def _rows_of(kept: Tensor, images: slice, y: Tensor) -> Tensor:
    return kept.view(len(y), -1)[images].view(-1, y[images, 0].numel())
