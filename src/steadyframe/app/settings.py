"""What the page's controls say. One list of options makes both the call that renders and the command that is shown."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import steadyframe as sf
from steadyframe.app.workspace import readable
from steadyframe.errors import SteadyframeError, require
from steadyframe.filter.strength import DEFAULT_SMOOTH
from steadyframe.models.spec import ModelSpec
from steadyframe.progress import OnProgress

FORMATS = {".mp4": "MP4", ".mov": "MOV", ".mkv": "MKV", ".webm": "WebM", ".gif": "GIF", "": "Folder of frames"}


@dataclass(frozen=True, kw_only=True)
class RenderSettings:
    """As JSON holds them. They come from a page or a file, so nothing is opened before `checked`."""

    clip: str
    source: str = ""
    model: str = ""
    """The name of one that the command line gave. Empty filters the clip itself."""
    smooth: float = DEFAULT_SMOOTH
    keys: Mapping[str, str] = field(default_factory=dict)
    """For each key frame's number, the path of its painting, or nothing."""
    texture: bool = False
    cutout: bool = False
    kind: str = ""
    fps: str = ""
    format: str = ".mp4"

    def checked(self, models: Mapping[str, ModelSpec]) -> Self:
        """With paths that may be opened, and without the controls that the page hides for such a job."""
        if not self.clip.strip():
            raise SteadyframeError("Open a clip first.")
        if self.model and self.model not in models:
            raise SteadyframeError(f"The app did not start with {self.model}. Name it after `steadyframe app`.")
        require(self.smooth is not None and 0 <= self.smooth <= 1, "The strength", self.smooth or "", "from 0 to 1")
        fps = self.fps.strip().replace(",", ".")
        require(bool(re.fullmatch(r"(\d+\.?\d*)?", fps)), "The frame rate", self.fps, "a number, such as 24")
        require(self.format in FORMATS, "The format", self.format, f"one of {', '.join(FORMATS.values())}")
        source = str(readable(self.source)) if self.source.strip() and not self.model else ""
        keys = {} if self.model else self.keys
        return replace(
            self,
            clip=str(readable(self.clip)),
            source=source,
            keys={str(int(frame)): image and str(readable(image)) for frame, image in keys.items()},
            texture=self.texture and not (source or self.model),
            cutout=self.cutout and bool(source or self.model),
            fps=fps,
        )

    @property
    def key(self) -> dict[int, str | None]:
        return {int(frame): image or None for frame, image in self.keys.items()}

    @property
    def rate(self) -> float | None:
        return float(self.fps) if self.fps else None

    def render(self, models: Mapping[str, ModelSpec], output: Path, on_progress: OnProgress) -> str:
        if self.model:
            return str(sf.run(models[self.model], self.clip, output, **self._options(), on_progress=on_progress))
        source = self.source or None
        return str(sf.deflicker(source, self.clip, output, key=self.key, **self._options(), on_progress=on_progress))

    def command(self, models: Mapping[str, ModelSpec], output: Path) -> str:
        """
        >>> RenderSettings(clip="a b.mp4", keys={"3": "3.png"}, smooth=0.5).command({}, Path("out.mp4"))
        "steadyframe deflicker 'a b.mp4' -o out.mp4 --smooth 0.5 --key 3=3.png"
        """
        words = ["run", self.model] if self.model else ["deflicker", *filter(None, [self.source])]
        words += [self.clip, "-o", str(output)]
        for name, value in (self._options() | (_conventions(models[self.model]) if self.model else {})).items():
            flag = f"--{name.replace('_', '-')}"
            words += [flag] if value is True else [f"{flag}={value}"] if str(value)[0] == "-" else [flag, str(value)]
        for frame, image in sorted(self.key.items()):
            words += ["--key", f"{frame}={image}" if image else str(frame)]
        return " ".join(map(_quoted, ["steadyframe", *words]))

    def _options(self) -> dict[str, Any]:
        chosen = {"texture": self.texture, "cutout": self.cutout, "kind": self.kind, "fps": self.rate}
        return {"smooth": self.smooth} | {name: value for name, value in chosen.items() if value}


def _conventions(model: ModelSpec) -> dict[str, object]:
    return {one.name: value for one in fields(model)[1:] if (value := getattr(model, one.name)) != one.default}


def _quoted(word: str) -> str:
    """For a POSIX shell or, on Windows, for PowerShell, which also ends a string at a curly quote."""
    if os.name != "nt":
        return shlex.quote(word)
    return word if re.fullmatch(r"[\w.:\\/=-]+", word) else "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
