"""The filter. Along each path of the source's motion it finds the output o that minimizes

    sum |o(t) - p(t)|^2 + stiffness x trust x |o(t) - o(t-1) - the change that the source explains|^2

for the processed frames p. That system is tridiagonal, so one pass back in time and one forward solve it.
"""

from collections import deque
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from steadyframe.filter.links import Changes, Linked
from steadyframe.filter.whole_frame import Matrix, fit_response, undo_pumping
from steadyframe.image.flow import pull
from steadyframe.image.pixels import Pixels, resized

BLOCK = 12
LOOKAHEAD = 4
_TONE_HISTORY = 12
_MOST_SHARPENING = 0.15


def smooth(frames: Iterable[Linked], amount: float) -> Iterator[Pixels]:
    """One output for each frame, at most BLOCK + LOOKAHEAD frames late. `amount` is above 0 and at most 1."""
    shot = _Shot(amount)
    for frame in frames:
        if frame.link is None:
            yield from shot.rest()
            shot = _Shot(amount)
        shot.waiting.append(frame)
        # One out for one in: a whole block at once would stall the stages before, and churn their memory.
        if len(shot.waiting) == BLOCK + LOOKAHEAD:
            yield shot.take()
    yield from shot.rest()


class _Shot:
    def __init__(self, amount: float) -> None:
        self.waiting: deque[Linked] = deque()
        self._amount = amount
        self._stiffness = np.float32(2 * amount / (1.03 - amount))
        self._history: deque[Changes] = deque(maxlen=_TONE_HISTORY)
        self._block: Iterator[Pixels] = iter(())
        self._last: tuple[Pixels, Pixels] | None = None
        self._sharpening: float | None = None
        self._wanted_sharpening = 0.0

    def take(self) -> Pixels:
        """The output for the first of the waiting frames."""
        if (output := next(self._block, None)) is not None:
            return output
        self._block = self._solve(BLOCK if len(self.waiting) == BLOCK + LOOKAHEAD else len(self.waiting))
        return next(self._block)

    def rest(self) -> Iterator[Pixels]:
        while self.waiting:
            yield self.take()

    def _solve(self, count: int) -> Iterator[Pixels]:
        changes = [*self._history, *(frame.link.changes for frame in self.waiting if frame.link)]
        if not changes:  # a shot of one frame
            yield self.waiting.popleft().processed
            return
        response = fit_response(changes)
        gains, offsets = (values[-len(self.waiting) :] for values in undo_pumping(changes, response, self._amount))
        futures = self._backward_pass(response, gains, offsets, count)

        previous = self._last and self._last[1] - _explained(self._last[0], self._last[1], response)
        for index in range(count):
            frame, (estimate, weight) = self.waiting.popleft(), futures.pop()
            if frame.link and previous is not None:
                flow, trust = frame.link.back
                estimate = _blend(estimate, weight, pull(previous, flow), self._stiffness * trust)
                self._history.append(frame.link.changes)
            previous = estimate
            output = _explained(frame.source, frame.processed, response)
            output += estimate
            self._last = frame.source, output
            yield self._with_detail(output, frame.processed, remeasure=index == 0)

    def _backward_pass(
        self, response: Matrix, gains: Matrix, offsets: Matrix, count: int
    ) -> list[tuple[Pixels, Pixels]]:
        """For the first `count` frames, last first: the estimate from there on, and how many frames it is worth."""
        futures = []
        later: tuple[Linked, Pixels, Pixels] | None = None
        for index, frame in reversed(list(enumerate(self.waiting))):
            estimate = _transform(frame.processed, np.column_stack([np.diag(gains[index]), offsets[index]]))
            estimate -= _explained(frame.source, frame.processed, response)
            weight: Pixels = np.ones((1, 1, 1), np.float32)
            if later and later[0].link:
                flow, trust = later[0].link.ahead
                spring: Pixels = self._stiffness * trust
                worth = pull(resized(later[2], flow.shape[1::-1]), flow, cv2.INTER_LINEAR)
                carried = spring * worth / (spring + worth)
                estimate = _blend(estimate, np.ones_like(carried), pull(later[1], flow), carried)
                weight = 1 + carried
            later = frame, estimate, weight
            if index < count:
                futures.append((estimate, weight))
        return futures

    def _with_detail(self, output: Pixels, processed: Pixels, *, remeasure: bool) -> Pixels:
        """Give back the fine contrast that averaging took. The gain drifts slowly, or it would flicker itself."""
        soft = _softened(output)
        if remeasure:
            lost = (cv2.norm(processed, _softened(processed)) + 1e-6) / (cv2.norm(output, soft) + 1e-6) - 1
            self._wanted_sharpening = min(max(lost, 0), _MOST_SHARPENING)
        current = self._wanted_sharpening if self._sharpening is None else self._sharpening
        gain = self._sharpening = current + 0.1 * (self._wanted_sharpening - current)
        return np.atleast_3d(np.asarray(cv2.addWeighted(output, 1 + gain, soft, -gain, 0, dst=soft)))


def _explained(source: Pixels, like: Pixels, response: Matrix) -> Pixels:
    matrix = response.T if source.shape[2] == 3 else response.T.sum(1, keepdims=True)
    return resized(_transform(source, matrix), like.shape[1::-1])


def _transform(pixels: Pixels, matrix: Matrix) -> Pixels:
    return np.atleast_3d(np.asarray(cv2.transform(pixels, matrix)))


def _blend(first: Pixels, first_weight: Pixels, second: Pixels, second_weight: Pixels) -> Pixels:
    """Overwrites `second`: at full size, a fresh array costs about as much as the arithmetic."""
    # blendLinear adds 1e-5 to the sum of the weights, so they are made large.
    share = resized(np.float32(1e4) * second_weight / (first_weight + second_weight), first.shape[1::-1])[..., 0]
    return np.atleast_3d(np.asarray(cv2.blendLinear(first, second, 1e4 - share, share, dst=second)))


def _softened(pixels: Pixels) -> Pixels:
    return np.atleast_3d(np.asarray(cv2.GaussianBlur(pixels, (5, 5), 1, borderType=cv2.BORDER_REPLICATE)))
