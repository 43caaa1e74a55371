"""Many clips in one command. `{name}` in the output makes each input a job of its own."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from steadyframe.errors import SteadyframeError, option, some
from steadyframe.media.clip import PIPE
from steadyframe.progress import OnProgress
from steadyframe.render.job import RenderOptions
from steadyframe.render.pair import is_path
from steadyframe.render.render import Rendered
from steadyframe.render.work_folder import work_folder_for
from steadyframe.storage import PathLike, holds_files

NAME = "{name}"


@dataclass(frozen=True)
class RenderedClips:
    rendered: tuple[Rendered, ...]
    skipped: tuple[str, ...]
    """The outputs that were there already."""

    def __str__(self) -> str:
        again = f"Skipped {some(self.skipped)}: there already. {option('force', True)} makes them again."
        return "\n".join([*map(str, self.rendered), *[again] * bool(self.skipped)])


class ClipsFailed(SteadyframeError):
    """Raised once every clip has been tried. `done` has the others, and `errors` each failed clip's own error."""

    def __init__(self, done: RenderedClips, errors: dict[str, str]) -> None:
        self.done, self.errors = done, errors
        others = len(done.rendered) + len(done.skipped)
        failures = "".join(f"\n  {clip}: {error}" for clip, error in errors.items())
        super().__init__(f"{len(errors)} of {len(errors) + others} clips failed, and {others} are done.{failures}")


def is_batch(clips: Any, output: PathLike | None) -> bool:
    if output is not None and NAME in os.fspath(output):
        return True
    if isinstance(clips, list | tuple) and clips and is_path(clips[0]):
        raise SteadyframeError(f"For several clips, put {NAME} in the output, as in 'out/{NAME}.mp4'.")
    return False


def named(template: Any, clip: Path) -> Any:
    """With the clip's name, less any suffix, for each `{name}`. Other braces stay, and so does what is not a path."""
    name = Path(os.path.abspath(clip)).name if clip.is_dir() else clip.stem  # noqa: PTH100 (a link keeps its name)
    return os.fspath(template).replace(NAME, name) if is_path(template) else template


def render_each(
    clips: Any,
    options: RenderOptions,
    render_one: Callable[[Path, RenderOptions, OnProgress], Rendered],
    on_progress: OnProgress,
    *,
    also_read: PathLike | None = None,
    before_any: Callable[[], object] = lambda: None,
) -> RenderedClips:
    """`also_read` is a template for each clip's source. An error in `before_any` is no clip's, and stops them all."""
    given = [clips] if is_path(clips) else list(clips) if isinstance(clips, Iterable) else []
    if not given or not all(map(is_path, given)) or PIPE in map(Path, given):
        raise SteadyframeError(f"{NAME} in the output needs clips that have names: give files or folders.")
    jobs = {path: replace(options, output=named(options.output, path)) for path in map(Path, given)}
    next(iter(jobs.values())).check_values()
    _check_apart(jobs, [*jobs, *(Path(named(also_read, path)) for path in jobs if also_read)])
    waiting = {path: one for path, one in jobs.items() if one.force or not _is_done(one)}
    if waiting:
        before_any()

    rendered, errors = [], {}
    for number, (path, one) in enumerate(waiting.items(), 1):
        label = f"{path.name} ({number} of {len(waiting)})"
        try:
            rendered.append(render_one(path, one, _labelled(on_progress, label)))
        except Exception as error:  # a model may fail in any way on one clip, and that must stop no other
            cause = str(error) if isinstance(error, SteadyframeError) else repr(error)
            errors[str(path)] = " ".join([cause, *getattr(error, "__notes__", ())])
    done = RenderedClips(tuple(rendered), tuple(str(one.path) for path, one in jobs.items() if path not in waiting))
    if errors:
        raise ClipsFailed(done, errors)
    return done


def _check_apart(jobs: dict[Path, RenderOptions], inputs: Sequence[Path]) -> None:
    """Names are compared without their case, as many disks do."""
    read, writers = {str(path.resolve()).casefold(): path for path in inputs}, defaultdict(list)
    for clip, options in jobs.items():
        writers[place := str(options.path.resolve()).casefold()].append(clip)
        if place in read:
            raise SteadyframeError(
                f"Writing {options.path} would overwrite the input {read[place]}. Choose another output."
            )
        if len(writers[place]) > 1:
            raise SteadyframeError(
                f"{' and '.join(map(str, writers[place]))} would both be written to {options.path}. "
                "Rename one, or give each a command of its own."
            )


def _is_done(options: RenderOptions) -> bool:
    """An output appears only once it is whole, and its work folder goes last."""
    is_there = holds_files(options.path) if options.to_folder and options.path.is_dir() else options.path.is_file()
    return is_there and not work_folder_for(options.path).is_in_use()


def _labelled(on_progress: OnProgress, label: str) -> OnProgress:
    return lambda progress: on_progress(replace(progress, task=f"{progress.task} {label}"))
