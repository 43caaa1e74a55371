"""The filter for footage that flickers by itself.

It works on pictures, not frames: a film that was transferred to video shows each picture for several frames, which
must neither count as steadiness nor come out differently. Each block of frames is relit from the steps around it.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadyframe.filter import findings, texture
from steadyframe.filter.lamps import LAMP_REACH
from steadyframe.filter.light_step import LightStep
from steadyframe.filter.maths import Packed, grey, pack, size_of
from steadyframe.filter.motion import Scene, Step
from steadyframe.filter.relighting import Relighting, relight
from steadyframe.filter.strength import Schedule
from steadyframe.image.pixels import Pixels, as_rgb, blurred, extremes, resized
from steadyframe.kinds.light import light_as_tones, tones_as_light
from steadyframe.kinds.planes import Nature, Planes

_LONGEST_HOLD = 12
"""The most frames that a film shows one picture for."""
_SAME = 2e-4
_RECOMPRESSED = 4e-3
_GAMMA = 2.2


class Footage(NamedTuple):
    """What is known of a clip with no source."""

    is_linear: bool
    has_unsteady_texture: bool


@dataclass(eq=False)
class _Picture:
    """All but its step is dropped soon after it has been shown."""

    frame: int
    """The first that shows it."""
    step: LightStep | None
    small: Pixels | None
    planes: Packed | None
    """This and the motion are for steadying texture."""
    motion: Step | None
    relighting: Relighting | None = None


class SourcelessFilter:
    """Filters one shot."""

    def __init__(self, schedule: Schedule, footage: Footage) -> None:
        self._schedule, self._footage = schedule, footage
        self._reach = texture.REACH if footage.has_unsteady_texture else 0
        self._pictures: list[_Picture] = []
        self._waiting: deque[tuple[Packed, _Picture]] = deque()
        self._changes: deque[tuple[float, float]] = deque(maxlen=_LONGEST_HOLD)
        self._extremes: deque[tuple[float, float]] = deque(maxlen=schedule.reach)
        self._taken = 0
        self._steadied: tuple[_Picture, Pixels] | None = None
        self.remarks: tuple[str, ...] = ()
        """On the block that was taken last."""

    def add(self, planes: Planes, scene: Scene, step: Step | None) -> None:
        self._extremes.append(span := extremes(planes.values))
        packed, frame = pack(planes.values, *span), self._taken + len(self._waiting)
        small = as_rgb(self._as_picture(resized(planes.values, size_of(scene.guide)))).copy()
        earlier = self._pictures[-1].small if self._pictures else None
        if earlier is None or not self._repeats(earlier, small):
            light = None if earlier is None or step is None else LightStep.between(earlier, small, step)
            self._pictures.append(_Picture(frame, light, small, *((packed, step) if self._reach else (None, None))))
        self._waiting.append((packed, self._pictures[-1]))

    def take(self, count: int, *, keyed: bool) -> Iterator[Planes]:
        """The next `count` frames. The work is done as they are asked for."""
        frames = deque(self._waiting.popleft() for _ in range(count))
        self._forget(before=frames[0][1])
        if new := [at for at, one in enumerate(self._pictures) if 0 <= one.frame - self._taken < count]:
            self._settle(range(new[0], new[-1] + 1), keyed=keyed)
        self._taken += count
        low, high = min(span[0] for span in self._extremes), max(span[1] for span in self._extremes)
        while frames:
            values = self._with_steady_texture(frames.popleft()[1]) if self._reach else self._relit(*frames.popleft())
            yield Planes(values.clip(low, high, out=values), Nature.TEXTURE)  # nothing may overshoot the frames nearby

    def _repeats(self, earlier: Pixels, later: Pixels) -> bool:
        """Whether a frame shows the last picture again, exactly or but for a codec. In a still shot, none does."""
        change = grey(later - earlier)
        size, detail = float(np.abs(change).mean()), float(np.abs(change - blurred(change, 2)).mean())
        most, most_detail = np.max(self._changes, axis=0) if self._changes else (1, 0)
        self._changes.append((size, detail))
        return bool(size < min(_SAME, most / 5) or size < min(_RECOMPRESSED, most_detail / 4))

    def _forget(self, before: _Picture) -> None:
        """No more is kept than the warm-up covers, so a frame is the same wherever the filter was started."""
        memory = self._schedule.warm_up - _LONGEST_HOLD - 2 * self._schedule.block
        self._pictures = [one for one in self._pictures if one.frame >= min(self._taken - memory, before.frame)]
        for age, one in enumerate(reversed(self._pictures[: self._pictures.index(before)]), 1):
            if age > self._reach:
                one.planes = one.motion = None
            if age > max(self._reach, 1):
                one.small = one.relighting = None
            if age > LAMP_REACH and one.step:
                one.step.pixels = None

    def _settle(self, block: range, *, keyed: bool) -> None:
        """What was learnt since the last block comes in gradually, so that no step shows between the two."""
        wanted = range(max(block.start - 1, 0), min(block.stop + self._reach, len(self._pictures)))
        pictures = self._pictures[wanted.start : wanted.stop]
        smalls = [one.small for one in pictures if one.small is not None]
        steps = [one.step for one in self._pictures[1:] if one.step]
        relightings, found = relight(steps, wanted, smalls, self._schedule.strength, keyed=keyed)
        self.remarks = (findings.EXAMINED, *found, *[findings.TEXTURE] * bool(self._reach))
        seam = None
        if block.start:
            shown, redone, nothing = pictures.pop(0).relighting, relightings.pop(0), Relighting(*[0 * smalls[0]] * 2)
            if shown or redone:
                seam = Relighting(*(blurred(one, 2) for one in (shown or nothing).plus(redone or nothing, -1)))
        for done, (picture, new) in enumerate(zip(pictures, relightings, strict=True), 1):
            picture.relighting = (
                (new or nothing).plus(seam, 1 - done / len(block)) if seam and done < len(block) else new
            )

    def _relit(self, packed: Packed, picture: _Picture) -> Pixels:
        if picture.relighting is None:
            return packed.unpacked()
        values = picture.relighting.applied_to(self._as_picture(packed.unpacked()))
        return light_as_tones(values.clip(0) ** _GAMMA) if self._footage.is_linear else values

    def _with_steady_texture(self, picture: _Picture) -> Pixels:
        if not self._steadied or self._steadied[0] is not picture:
            at = self._pictures.index(picture)
            near = self._pictures[max(at - self._reach, 0) : at + self._reach + 1]
            frames = [self._relit(one.planes, one) for one in near if one.planes]
            steps = [one.motion for one in near[1:] if one.motion]
            self._steadied = picture, texture.steadied(frames, steps, near.index(picture), self._schedule.strength)
        return self._steadied[1].copy()

    def _as_picture(self, values: Pixels) -> Pixels:
        """Linear light comes on a log scale, where flicker is no gain."""
        return tones_as_light(values).clip(0) ** (1 / _GAMMA) if self._footage.is_linear else values
