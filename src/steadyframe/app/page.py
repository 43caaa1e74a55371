"""The page: its controls, and what each of them does. The player and the two lists are in `static/`."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial, wraps
from pathlib import Path
from typing import Any

import gradio as gr

from steadyframe.app import sample
from steadyframe.app.previews import HEIGHTS, SECONDS, Previews, Wanted
from steadyframe.app.renders import Renders
from steadyframe.app.settings import FORMATS, RenderSettings
from steadyframe.app.workspace import keep
from steadyframe.errors import SteadyframeError
from steadyframe.filter.strength import DEFAULT_SMOOTH
from steadyframe.kinds.detect import KINDS
from steadyframe.models.spec import ModelSpec

Values = dict[Any, Any]
"""From each control to its value, as Gradio gives and takes them."""

_STATIC = Path(__file__).with_name("static")
_LONGEST_CLIP_S = 24 * 3600

# The default theme would fetch its fonts from Google.
_THEME = gr.themes.Base(primary_hue="teal", neutral_hue="zinc", font=["system-ui"], font_mono=["ui-monospace"])
_THEME.set(
    body_text_color_subdued="*neutral_500",
    button_primary_background_fill="*primary_700",
    button_primary_background_fill_dark="*primary_700",
)
LOOK: dict[str, Any] = {
    "theme": _THEME,
    "favicon_path": str(_STATIC / "icon.svg"),
    "css_paths": _STATIC / "page.css",
    "head": f"<script>{(_STATIC / 'shared.js').read_text('utf-8')}</script>",
}

# Without a queue, a tab holds no connection open, of which a browser allows six. `RenderSettings` checks the values.
_EVENT: dict[str, Any] = {"queue": False, "preprocess": False, "show_progress": "hidden"}

# The browser keeps this storage for each tab, through a reload.
_REMEMBER = "(...values) => { sessionStorage.controls = JSON.stringify(values) }"
_RESTORE = "(...values) => [TAB, ...(sessionStorage.controls ? JSON.parse(sessionStorage.controls) : values)]"
_OPENED = "refusal => announce('opened', refusal)"
"""The player turns this into its input event, so that one listener asks for every preview, in order."""
_WITH_ALPHA = "(cutout, format) => cutout && format == '.mp4' ? '.mov' : format"


def build_page(models: Mapping[str, ModelSpec], previews: Previews, renders: Renders, uploads: Path) -> gr.Blocks:
    with gr.Blocks(title="steadyframe", analytics_enabled=False, fill_width=True) as blocks:
        _Page(models, previews, renders, uploads).connect(blocks)
    return blocks


class _Page:
    """A control has the name of its field in `RenderSettings`."""

    def __init__(self, models: Mapping[str, ModelSpec], previews: Previews, renders: Renders, uploads: Path) -> None:
        self._models, self._previews, self._renders, self._uploads = models, previews, renders, uploads
        gr.HTML("<h1>steadyframe</h1><p>Take the flicker out of a clip.</p>", elem_id="title", js_on_load=None)
        self.tab, self.refusal = gr.Textbox(visible="hidden"), gr.Textbox("", visible="hidden")
        with gr.Row(elem_id="columns"):
            with gr.Column(elem_id="opening"):
                self._lay_out_opening()
            with gr.Column(elem_id="viewing"):
                with gr.Column(**_shown(False)) as self.tuning, gr.Row():
                    self._lay_out_tuning()
                self.player = _custom("player", self.status)
                with gr.Column(**_shown(False)) as self.rendering:
                    self._lay_out_rendering()
                self.renders = _custom("renders", renders.cancel, renders.go_on, renders.forget)

    def _lay_out_opening(self) -> None:
        self.sample = gr.Button("Try the sample")
        choices = [*((name, name) for name in self._models), ("None: filter the clip itself", "")]
        self.model = gr.Radio(choices, value=choices[0][1], label="Model", visible=bool(self._models))
        with gr.Group():
            self.clip, self.dropped_clip = _opener("Clip", "A video or a folder of frames.")
        with gr.Column(**_shown(not self._models)) as self.source_column, gr.Group():
            self.source, self.dropped_source = _opener("Source", "The clip that it was made from, if there is one.")
        with gr.Accordion("More options", open=False):
            kinds = [("Find out", ""), *((name.capitalize(), name) for name in KINDS)]
            self.kind = gr.Radio(kinds, value="", label="Kind of output")
            self.fps = gr.Textbox("", label="Frames a second", info="For a folder.", placeholder="25", max_lines=1)
            sizes = [(f"{height}p", height) for height in HEIGHTS]
            self.height = gr.Radio(sizes, value=HEIGHTS[0], label="Preview size", info="A larger one takes longer.")

    def _lay_out_tuning(self) -> None:
        slider = partial(gr.Slider, minimum=0, min_width=240, buttons=[])
        self.smooth = slider(maximum=1, value=DEFAULT_SMOOTH, step=0.05, label="Strength")
        self.start = slider(maximum=_LONGEST_CLIP_S, value=0, step=0.1, label="Preview from second")

    def _lay_out_rendering(self) -> None:
        with gr.Column() as self.texture_column:
            self.texture = gr.Checkbox(label="Steady fine texture too, as in generated video. This also calms grain.")
        with gr.Column() as self.cutout_column:
            self.cutout = gr.Checkbox(label="Cut out the source, if the output is a matte.")
        with gr.Column() as self.keys_column:
            self.keys = _custom("keys", self.save_frame, self.keep_painting, value={})
        formats = [(name, suffix) for suffix, name in FORMATS.items()]
        self.format = gr.Radio(formats, value=formats[0][1], label="Save as")
        self.command = gr.Textbox(label="The same as a command", interactive=False, buttons=["copy"], elem_id="command")
        self.render = gr.Button("Render the whole clip", variant="primary")

    def connect(self, blocks: gr.Blocks) -> None:
        controls = [*(getattr(self, one.name) for one in fields(RenderSettings)), self.start, self.height]
        on, afresh = partial(gr.on, **_EVENT), [self.clip, self.source, self.start, self.keys]
        drops = [self.dropped_clip, self.dropped_source]
        restored = on(blocks.load, None, controls, [self.tab, *controls], js=_RESTORE)
        sampled = on(self.sample.click, self._sample, self.model, afresh)
        dropped = [on(one.upload, self._drop, {one, self.source}, [one, self.refusal, *afresh]) for one in drops]
        on(self.clip.input, None, None, [self.start, self.keys], js="() => [0, {}]")
        on(self.cutout.input, None, [self.cutout, self.format], self.format, js=_WITH_ALPHA)

        for event in (restored, sampled):
            event.then(None, js=_OPENED)
        for event in dropped:
            event.then(None, self.refusal, js=_OPENED)
        typed = (self.clip, self.source, self.fps)
        changes = [self.player.input, *(event for box in typed for event in (box.submit, box.blur))]
        changes += [control.change for control in controls if control not in typed]
        shown = [self.command, *self._needed(RenderSettings(clip=""))]
        on(changes, self._preview, {self.tab, *controls}, shown, trigger_mode="always_last")
        on(changes, None, controls, js=_REMEMBER)
        on(self.player.change, _reach_the_end, None, self.start)
        on(self.render.click, self._render, {self.tab, *controls})
        on(self.renders.change, self._command, {self.tab, *controls}, self.command, trigger_mode="always_last")

    def _settings(self, values: Values) -> RenderSettings:
        settings = RenderSettings(**{one.name: values[getattr(self, one.name)] for one in fields(RenderSettings)})
        return settings if self._models else replace(settings, model="")  # a tab may recall one from an earlier start

    def _preview(self, values: Values) -> Values:
        settings, tab = self._settings(values), values[self.tab]
        try:
            self._previews.show(tab, Wanted.of(settings, values[self.start], values[self.height], self._models))
        except SteadyframeError as error:
            self._previews.refuse(tab, error if settings.clip.strip() else None)
        parts = {part: gr.update(**_shown(why)) for part, why in self._needed(settings).items()}
        return {self.command: self._command(values), **parts}

    def _needed(self, settings: RenderSettings) -> Values:
        """For each part of the page that comes and goes, whether it has a use."""
        has_source = settings.model or settings.source.strip()
        return {
            self.tuning: settings.clip.strip(),
            self.rendering: settings.clip.strip(),
            self.source_column: not settings.model,
            self.keys_column: not settings.model,
            self.texture_column: not has_source,
            self.cutout_column: has_source,
        }

    def _command(self, values: Values) -> str:
        with suppress(SteadyframeError):
            settings = self._settings(values).checked(self._models)
            return settings.command(self._models, self._renders.output_for(settings))
        return ""

    def _render(self, values: Values) -> None:
        try:
            self._renders.start(self._settings(values))
        except SteadyframeError as error:
            self._previews.refuse(values[self.tab], error)

    def _sample(self, model: str) -> tuple[object, ...]:
        return (str(sample.SOURCE), "", 0, {}) if model else (str(sample.PROCESSED), str(sample.SOURCE), 0, {})

    def _drop(self, values: Values) -> Values:
        """The file's path goes into its box, as if it had been typed."""
        (zone,) = values.keys() - {self.source}
        try:
            path = str(keep(values[zone]["path"], self._uploads))
        except SteadyframeError as error:
            return {zone: None, self.refusal: str(error)}
        emptied = {zone: None, self.refusal: ""}
        if zone is self.dropped_source:
            return {**emptied, self.source: path}
        source = "" if values[self.source] == str(sample.SOURCE) else values[self.source]
        return {**emptied, self.clip: path, self.source: source, self.start: 0, self.keys: {}}

    # The scripts call these.

    def status(self, tab: str) -> dict[str, Any]:
        return {"tab": self._previews.for_the_page(tab), "renders": self._renders.for_the_page()}

    def save_frame(self, tab_and_index: tuple[str, int]) -> dict[str, str]:
        try:
            return {"url": f"previews/{self._previews.save_frame(*tab_and_index)}"}
        except SteadyframeError as error:
            return {"error": str(error)}

    def keep_painting(self, upload: str) -> dict[str, str]:
        try:
            return {"path": str(keep(upload, self._uploads))}
        except SteadyframeError as error:
            return {"error": str(error)}


def _custom(name: str, *functions: Callable[..., Any], value: object = None) -> gr.HTML:
    """Gradio evaluates a template as code, so these hold no values. The script puts those in, as text."""
    html, script = ((_STATIC / f"{name}{suffix}").read_text("utf-8") for suffix in (".html", ".js"))
    callables: list[Callable[..., Any]] = [wraps(one)(partial(one)) for one in functions]  # Gradio marks each one
    return gr.HTML(
        value, html_template=html, js_on_load=script, server_functions=callables, apply_default_css=False, elem_id=name
    )


def _opener(label: str, info: str) -> tuple[gr.Textbox, gr.File]:
    box = gr.Textbox("", label=label, info=info, placeholder="Type its path, and press Enter", max_lines=1)
    return box, gr.File(label=label, show_label=False, elem_classes="drop", elem_id=f"drop-{label.lower()}")


def _shown(why: object) -> dict[str, Any]:
    """With `visible`, Gradio would take a part off the page, and its script would start again."""
    return {"elem_classes": ["needed" if why else "unneeded"]}


def _reach_the_end(clip: gr.EventData) -> dict[str, Any]:
    return gr.update(maximum=max(0.1, math.ceil(10 * (clip.seconds - SECONDS)) / 10))
