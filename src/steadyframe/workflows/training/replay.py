"""Replay a step as a CUDA graph. A step is a thousand small kernels, which Python starts slower than a GPU runs."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import torch
from torch import Tensor

REHEARSALS = 4
"""Ordinary calls before the recording, in which optimizers, cuDNN and TorchScript set themselves up."""

Result = TypeVar("Result")


class Replay(Generic[Result]):
    """Calls `work` on tensors of fixed shapes. A result holds until the next call.

    Work that waits for the GPU, as `.item()` does, cannot be recorded, and a failed recording leaves CUDA unusable.
    So the last rehearsal forbids waiting. If that stops it, it starts over, and is called as usual from then on:
    `work` must leave its lasting changes to the end.
    """

    def __init__(self, work: Callable[..., Result], device: torch.device) -> None:
        self._work, self._device, self._stream = work, device, torch.cuda.Stream(device)
        self._inputs: list[Tensor] = []
        self._calls, self._waits = 0, False
        self.recording: tuple[torch.cuda.CUDAGraph, Result] | None = None

    def __call__(self, *inputs: Tensor) -> Result:
        self._calls += 1
        self._inputs = self._inputs or [torch.empty_like(one, device=self._device) for one in inputs]
        for kept, given in zip(self._inputs, inputs, strict=True):
            kept.copy_(given)
        if self._calls <= REHEARSALS or self._waits:
            with self._on_own_stream():
                return self._last_rehearsal() if self._calls == REHEARSALS else self._work(*self._inputs)
        self.recording = self.recording or self._record()
        graph, result = self.recording
        graph.replay()
        return result

    def _last_rehearsal(self) -> Result:
        with contextlib.suppress(RuntimeError), _waiting_forbidden():  # any other error comes again below
            return self._work(*self._inputs)
        self._waits = True
        return self._work(*self._inputs)

    def _record(self) -> tuple[torch.cuda.CUDAGraph, Result]:
        graph = torch.cuda.CUDAGraph()
        with self._on_own_stream(), torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            return graph, self._work(*self._inputs)

    @contextlib.contextmanager
    def _on_own_stream(self) -> Iterator[None]:
        """The default stream cannot be recorded."""
        usual = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(usual)
        with torch.cuda.stream(self._stream):
            yield
        usual.wait_stream(self._stream)


@contextlib.contextmanager
def _waiting_forbidden() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(before)
