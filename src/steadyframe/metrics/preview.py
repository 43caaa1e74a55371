"""Choose what a model's report shows, and run the models on it."""

from collections.abc import Iterator, Sequence

from steadyframe.image.affine import drift
from steadyframe.image.pixels import Pixels, shrunk
from steadyframe.image.tensors import from_batch, to_batch
from steadyframe.media.inputs import Material
from steadyframe.media.sampling import Stretch, frames_of, frames_with_content
from steadyframe.metrics.survey import STILL_PIXELS
from steadyframe.models.runner import Runner
from steadyframe.progress import OnProgress, Progress
from steadyframe.report.preview import Preview, make_preview

_FRAMES = 40
_CANDIDATES = 6


def preview_of(runners: Sequence[Runner], material: Material, on_progress: OnProgress) -> Preview:
    """Of the first clip or else of a synthetic camera move over a still, where the model finds the most."""
    first = runners[0]

    def found_in(frame: Pixels) -> float:
        return first.kind.found(first.judged(frame if first.model.real_frames_only else shrunk(frame, STILL_PIXELS)))

    if material.clips:
        clip = material.clips[0]
        candidates = frames_with_content(clip, min(_CANDIDATES, max(1, clip.info.frames // _FRAMES)))
        start, still = max(candidates, key=lambda one: found_in(one[1]))
        frames = (frame.pixels for frame in frames_of(clip, Stretch(start, _FRAMES)))
        name, fps = f"{clip.info.path.name} from frame {start}", float(clip.info.rate)
    else:
        still = shrunk(max(material.sample(2 * _CANDIDATES), key=found_in), STILL_PIXELS)
        frames = (from_batch(frame)[0] for frame in drift(to_batch([still]), _FRAMES))
        name, fps = "a synthetic camera move over one of the stills", 25.0

    def outputs() -> Iterator[tuple[Pixels, list[Pixels]]]:
        for count, frame in enumerate(frames, 1):
            yield frame, [runner.output(frame) for runner in runners]
            on_progress(Progress("Drawing the report", count / _FRAMES))

    labels, colorizes = ["Before", "After"] if len(runners) == 2 else ["Output"], first.colorizes([still])
    return make_preview(first.kind, labels, outputs(), source=name, fps=fps, linear=first.linear, colorizes=colorizes)
