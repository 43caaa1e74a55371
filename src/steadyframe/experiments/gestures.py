"""The second paper's Table 3: small-data video classification with a convolutional LSTM."""

import functools
import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from steadyframe.baselines import ConvLSTM, SpatialTransformer
from steadyframe.errors import SteadyframeError
from steadyframe.experiments.claims import Conclusions, exceeds, is_below, lookup
from steadyframe.experiments.evaluation import angle_as_hue, picture_grid
from steadyframe.experiments.experiment import Experiment, Scale, TrainingTask
from steadyframe.image.pixels import as_rgb, resized
from steadyframe.image.tensors import to_batch
from steadyframe.image.warp import rest_positions
from steadyframe.media.images.stills import STILL_SUFFIXES, find_files, read_still
from steadyframe.steerable import DynamicSteerableConv2d
from steadyframe.studies.plot import bars
from steadyframe.studies.summary import Row
from steadyframe.studies.trial import Arm, Findings

_TABLE_3 = {"1 layer": 35.42, "2 layers": 39.31, "DSFN": 62.18, "rotation-scale STN": 21.34, "affine STN": 12.21}
_STILL = "last frame alone"
"""The control: one layer that is shown no motion."""
_EQUIVARIANT = "equivariant DSFN"
_POSES = {"DSFN": "free", _EQUIVARIANT: "equivariant"}
"""A free pose starts at the identity, and the dense layer has learned the videos by heart before it has moved far.
An equivariant one follows the contours from the first step, as the paper says that its poses came to."""
_CAMBRIDGE_SPLIT = (750, 50, 100)
_MAPS, _STEERED_MAPS = 10, 4
_SPAN = 0.6
"""The share of a video over which one sample's frames are spread."""
_FOLDS = 3
_TEST_STARTS = 5

_GENERATED_FRAMES = 24
_GENERATED_SETS = 9
_MOTIONS = {"left": (-1, 0), "right": (1, 0), "open": (0, 1), "close": (0, -1)}
"""For each generated class, the sign of the hand's turn and of its fingers' parting."""
_TURN_RAD, _PARTING_RAD = 0.8, 0.4


@dataclass(frozen=True, kw_only=True)
class GesturesScale(Scale):
    side_px: int
    frames: int
    takes: int
    """Generated videos of each class in each set."""
    rate: float = 1e-3


_SCALES = {
    "smoke": GesturesScale(steps=2, seeds=1, side_px=16, frames=3, batch=2, takes=1),
    # Chosen for the one-layer baseline: its best rate, and few enough videos that it is far from solving the task.
    "small": GesturesScale(steps=600, seeds=6, side_px=24, frames=6, batch=8, takes=10, rate=3e-3),
    "paper": GesturesScale(steps=5000, seeds=10, side_px=100, frames=20, batch=16, takes=25),
}


class GestureVideo(NamedTuple):
    set: str
    label: str
    frames: tuple[Path, ...] = ()
    """Empty if the video is generated."""
    seed: int = 0


def find_videos(folder: Path) -> list[GestureVideo]:
    paths = find_files(folder, STILL_SUFFIXES, "Set*/*/*/*")
    by_folder = itertools.groupby(paths, lambda path: path.parent)
    videos = [GestureVideo(*parent.parts[-3:-1], tuple(frames)) for parent, frames in by_folder]  # type: ignore[call-arg]
    if len({video.set for video in videos}) < 2 or len({video.label for video in videos}) < 2:
        raise SteadyframeError(
            f"{folder} is not in the Cambridge layout, with two or more sets and classes. Frames go in "
            "SetN/CLASS/VIDEO, as in Set1/0000/0000/frame-0000.jpg."
        )
    return videos


def generated_videos(takes: int) -> list[GestureVideo]:
    """Generated stand-ins for the Cambridge videos: `takes` of each motion in each set."""
    choices = itertools.product(range(takes), range(_GENERATED_SETS), _MOTIONS)
    return [GestureVideo(str(number), label, seed=seed) for seed, (_, number, label) in enumerate(choices)]


@functools.lru_cache(maxsize=1024)
def read_video(video: GestureVideo, side_px: int) -> Tensor:
    """(T, 3, side, side), in 8 bits so that a whole data set fits in memory."""
    if video.frames:
        clip = to_batch([resized(as_rgb(read_still(path).frame.pixels), (side_px, side_px)) for path in video.frames])
    else:
        clip = _hand(video, side_px)
    return (255 * clip).round().byte()


def _hand(video: GestureVideo, side_px: int) -> Tensor:
    """Three moving fingers. Tilt, size, place, spread and colours are random, so one frame cannot tell the class."""
    generator = torch.Generator().manual_seed(video.seed)

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(shape, generator=generator)

    # Time counts from near the end, where a classifier looks last, so that the classes look alike there.
    (turn, part), time = _MOTIONS[video.label], torch.linspace(-0.7, 0.3, _GENERATED_FRAMES)[:, None, None]
    heading, gap = uniform(0, 2 * math.pi) + _TURN_RAD * turn * time, uniform(0.5, 1.1) + _PARTING_RAD * part * time
    right, down = (rest_positions((side_px, side_px)) - uniform(-0.3, 0.3, 2)).unbind(-1)
    length, cover = uniform(0.55, 0.85), torch.zeros(())
    for angle in (heading - gap, heading, heading + gap):
        along, across = right * angle.sin() - down * angle.cos(), right * angle.cos() + down * angle.sin()
        distance = torch.hypot(across, along - along.clamp_min(0).minimum(length))
        cover = cover.maximum(((length / 10 - distance) * side_px / 2 + 0.5).clamp(0, 1))
    return torch.lerp(uniform(0, 0.4, 3, 1, 1), uniform(0.5, 1, 3, 1, 1), cover[:, None])


class Recognizer(nn.Module):
    """A front end on each frame, then LSTM layers with batch norm, then one dense layer on the last hidden map."""

    def __init__(self, name: str, side_px: int, classes: int) -> None:
        super().__init__()
        self.frames = slice(-1 if name == _STILL else 0, None)
        self.front: nn.Module = nn.Identity()
        if name in _POSES:
            self.front = DynamicSteerableConv2d(3, _STEERED_MAPS, 5, group="rotation-scale", pose=_POSES[name])
        elif name.endswith("STN"):
            self.front = SpatialTransformer(3, group=name.removesuffix(" STN"))
        inputs = [_STEERED_MAPS if name in _POSES else 3, *[_MAPS] * (name == "2 layers")]
        self.layers = nn.ModuleList(ConvLSTM(channels, _MAPS, 3) for channels in inputs)
        self.norms = nn.ModuleList(nn.BatchNorm2d(_MAPS) for _ in inputs)
        self.dense = nn.Linear(_MAPS * side_px**2, classes)

    def forward(self, clips: Tensor) -> Tensor:
        clips = _on_frames(self.front, clips[:, self.frames])
        for layer, norm in zip(self.layers, self.norms, strict=True):
            clips = _on_frames(norm, layer(clips)[0])
        return self.dense(clips[:, -1].flatten(1))


class Gestures(Experiment):
    scale: GesturesScale

    def __init__(self, scale: str, data: Path | None) -> None:
        self.scale, self._data = _SCALES[scale], data
        self._videos = find_videos(data) if data else generated_videos(self.scale.takes)
        self._labels = sorted({video.label for video in self._videos})
        self._is_cambridge = data is not None and len(self._videos) == sum(_CAMBRIDGE_SPLIT)
        self.files = [frame for video in self._videos for frame in video.frames]
        self.first_frames = [video.frames[0] for video in self._videos if video.frames]

    def arms(self) -> list[Arm]:
        return [{"model": name} for name in (_STILL, *_TABLE_3, _EQUIVARIANT)]

    def task(self, arm: Arm, seed: int, device: torch.device) -> TrainingTask:
        (training, test), name = self._split(seed), str(arm["model"])
        model = Recognizer(name, self.scale.side_px, len(self._labels)).to(device)

        def batch(videos: list[GestureVideo], starts: Tensor) -> tuple[Tensor, Tensor]:
            clips = [self._sample(video, float(start)) for video, start in zip(videos, starts, strict=True)]
            return torch.stack(clips).to(device), torch.tensor([self._labels.index(v.label) for v in videos]).to(device)

        def loss() -> Tensor:
            chosen = [training[index] for index in torch.randint(len(training), (self.scale.batch,))]
            clips, labels = batch(chosen, torch.rand(len(chosen)))
            return F.cross_entropy(model(clips), labels)

        def evaluate() -> Findings:
            batches = (batch([video] * _TEST_STARTS, torch.linspace(0, 1, _TEST_STARTS)) for video in test)
            right = torch.cat([model(clips).argmax(1) == labels for clips, labels in batches])
            figures = {
                "accuracy": 100 * float(right.float().mean()),
                "parameters": sum(map(torch.numel, model.parameters())),
            }
            shown = self._sample(test[0], 0.5).to(device)
            if isinstance(model.front, DynamicSteerableConv2d):
                figures["pose_spread_deg"] = _spread_deg(torch.as_tensor(model.front.estimate_pose(shown).angle_rad))
            if seed or isinstance(model.front, nn.Identity):
                return Findings(figures)
            return Findings(figures, {name: _picture(model.front, shown)})

        return TrainingTask(
            model=model, optimizer=torch.optim.Adam(model.parameters(), self.scale.rate), loss=loss, evaluate=evaluate
        )

    def conclude(self, rows: list[Row]) -> Conclusions:
        accuracy = lookup(rows, "accuracy")
        comparisons = [
            (exceeds, "The DSFN beats one layer", "DSFN", "1 layer"),
            (exceeds, "The DSFN beats two layers", "DSFN", "2 layers"),
            (exceeds, "Two layers beat one", "2 layers", "1 layer"),
            (is_below, "A rotation-scale STN does harm", "rotation-scale STN", "1 layer"),
            (is_below, "An affine STN does harm", "affine STN", "1 layer"),
        ]
        claims = [
            compare(claim, f"{_TABLE_3[a]} against {_TABLE_3[b]}", accuracy(model=a), accuracy(model=b))
            for compare, claim, a, b in comparisons
        ]
        motion = exceeds("One layer gains from motion", "not tested", accuracy(model="1 layer"), accuracy(model=_STILL))
        steered = [
            exceeds(
                f"The {_EQUIVARIANT} beats {rival}", "not tested", accuracy(model=_EQUIVARIANT), accuracy(model=rival)
            )
            for rival in ("1 layer", "2 layers")
        ]
        counts = f"{len(self._videos)} videos in {len(self._labels)} classes"
        source = (
            f"from {self._data}"
            if self._data
            else "of generated hands that turn left, turn right, open or close, at any tilt"
        )
        held_out = "Each seed tests on another third of the sets, and trains on the rest."
        return Conclusions(
            title="Gesture recognition",
            material=f"{counts}, {source}."
            + ("" if self._is_cambridge else " This is not the paper's Cambridge data."),
            method=f"Accuracy is in percent, and chance is {100 / len(self._labels):.0f}. "
            + ("Videos are split as in the paper." if self._is_cambridge else held_out),
            claims=[motion, *claims, *steered],
            plot=bars(rows, "accuracy"),
        )

    def _split(self, seed: int) -> tuple[list[GestureVideo], list[GestureVideo]]:
        if self._is_cambridge:
            order = torch.randperm(len(self._videos), generator=torch.Generator().manual_seed(seed))
            training, _, test = ([self._videos[index] for index in part] for part in order.split(_CAMBRIDGE_SPLIT))
            return training, test
        sets = sorted({video.set for video in self._videos})
        tested = sets[seed % min(_FOLDS, len(sets)) :: _FOLDS]
        return [v for v in self._videos if v.set not in tested], [v for v in self._videos if v.set in tested]

    def _sample(self, video: GestureVideo, start: float) -> Tensor:
        clip = read_video(video, self.scale.side_px)
        shares = start * (1 - _SPAN) + torch.linspace(0, _SPAN, self.scale.frames)
        return clip[(shares * (len(clip) - 1)).round().long()] / 127.5 - 1


def _on_frames(module: nn.Module, clips: Tensor) -> Tensor:
    return module(clips.flatten(0, 1)).unflatten(0, clips.shape[:2])


def _spread_deg(angle_rad: Tensor) -> float:
    """The circular standard deviation of each map's angles, averaged over the maps.

    >>> round(_spread_deg(torch.tensor([[[[3.1, -3.1]]]])), 1)
    2.4
    """
    length = torch.hypot(angle_rad.cos().mean((0, 2, 3)), angle_rad.sin().mean((0, 2, 3))).clamp(1e-6, 1)
    return float((-2 * length.log()).sqrt().rad2deg().mean())


def _picture(front: nn.Module, frames: Tensor) -> str:
    """Appendix A: what the front end makes of a test video."""
    frames = frames[:: max(1, len(frames) // 6)]
    rows, output = {"input": list(frames / 2 + 0.5)}, front(frames)
    if not isinstance(front, DynamicSteerableConv2d):
        return picture_grid({**rows, "transformed": list(output / 2 + 0.5)})
    rows |= {f"map {index + 1}": list(maps) for index, maps in enumerate(output.split(1, dim=1))}
    angles, strengths = (
        torch.as_tensor(front.estimate_pose(frames).angle_rad)[:, 0],
        output[:, 0] - output[:, 0].median(),
    )
    return picture_grid({**rows, "pose of map 1": list(map(angle_as_hue, angles, strengths.abs()))})
