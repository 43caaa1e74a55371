import numpy as np
import pytest

import steadyframe as sf
from steadyframe.models.spec import ModelSpec
from steadyframe.render.proxy import Proxy
from tests import maps
from tests.ffmpeg import ffmpeg, needs_ffmpeg
from tests.footage import panning, psnr, read_frames, write_frames

AS_FOUND = {"kind": None, "cutout": False, "fps": None}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("proxy"), panning(80, height=48, width=64, step=(0.1, 0.4))
    gains = np.random.default_rng(0).uniform(0.7, 1, (80, 1, 1, 1))
    return str(write_frames(folder / "source", source)), str(write_frames(folder / "processed", source * gains))


def shown(proxy, span, height=360, smooth=0.8, key=None):
    frames = {}
    proxy.show(
        span, height, lambda index, *both: frames.update({index: both}), smooth=smooth, key=key or {}, texture=False
    )
    assert list(frames) == list(span)
    return np.stack(list(frames.values()), axis=1)


@pytest.mark.parametrize("key", [{}, {2: None}], ids=["plain", "key far outside the span"])
def test_it_is_close_to_the_same_frames_of_a_render(pair, tmp_path, key):
    sf.deflicker(*pair, tmp_path / "out", key=key)
    given, rendered = read_frames(tmp_path.joinpath(pair[1]))[50:60], read_frames(tmp_path / "out")[50:60]
    before, after = shown(Proxy.of_clips(*pair, **AS_FOUND), range(50, 60), key=key)
    assert psnr(before, given) > 80
    assert psnr(after, rendered) > psnr(before, rendered) + 12


def test_a_trial_does_not_depend_on_those_before_it(pair):
    used = Proxy.of_clips(*pair, **AS_FOUND)
    shown(used, range(20, 24), smooth=0.3)
    shown(used, range(40, 44), smooth=1)
    shown(used, range(25, 29), smooth=0.5)
    assert np.array_equal(shown(used, range(25, 29)), shown(Proxy.of_clips(*pair, **AS_FOUND), range(25, 29)))


def test_a_span_keeps_its_length_at_the_clips_end(pair):
    proxy = Proxy.of_clips(None, pair[1], **AS_FOUND)
    assert [proxy.span(start_s, 1) for start_s in (0, 0.4, 99)] == [range(25), range(10, 35), range(55, 80)]
    assert proxy.span(2, 10) == range(80)


@needs_ffmpeg
def test_a_video_is_shrunk(pair, tmp_path):
    ffmpeg("-i", tmp_path.joinpath(pair[1], "%03d.png"), "-frames:v", 4, "-crf", 0, video := tmp_path / "in.mp4")
    before, _ = shown(Proxy.of_clips(None, str(video), **AS_FOUND), range(4), height=24)
    assert psnr(before, read_frames(tmp_path.joinpath(pair[1]))[:4].reshape(4, 24, 2, 32, 2, 3).mean((2, 4))) > 30


@needs_ffmpeg
@pytest.mark.parametrize("name", ["Depth", "Logits", "Matte"])
def test_a_models_output_looks_as_in_a_render_and_is_made_once(clip, tmp_path, monkeypatch, name):
    network = getattr(maps, name)()
    monkeypatch.setattr(ModelSpec, "load", lambda self: sf.load(network))
    sf.run(network, clip, video := tmp_path / "out.mkv", codec="ffv1")
    (tmp_path / "out").mkdir()
    ffmpeg("-i", video, "-pix_fmt", "rgb24", tmp_path / "out/%03d.png")
    proxy = Proxy.of_model(ModelSpec(f"{maps.__file__}:{name}"), str(clip), **AS_FOUND)
    before, _ = shown(proxy, range(8))
    assert psnr(before, read_frames(tmp_path / "out")) > 35

    monkeypatch.setattr(type(network), "forward", None)
    assert np.array_equal(shown(proxy, range(8), smooth=0.5)[0], before)
