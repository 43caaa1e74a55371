import shutil

import cv2
import numpy as np
import pytest

import steadyframe as sf
from steadyframe.filter.deflicker import Filter
from tests.commands import steadyframe
from tests.filtering import gain_db, in_levels, pumping, toned
from tests.footage import panning, read_frames, write_frames

SOURCE = panning(14)
TRUTH = toned(SOURCE)


@pytest.fixture
def clips(tmp_path):
    return write_frames(tmp_path / "source", SOURCE), write_frames(tmp_path / "processed", pumping(TRUTH))


def test_one_clip_or_the_same_one_twice_needs_no_source(clips, tmp_path):
    film = clips[1]
    given = {"one": [film], "twice": [film, film], "copied": [shutil.copytree(film, tmp_path / "copy"), film]}
    for name, arguments in given.items():
        assert steadyframe("deflicker", *arguments, "-o", tmp_path / name).code == 0
        np.testing.assert_array_equal(read_frames(tmp_path / name), read_frames(tmp_path / "one"))
    assert gain_db(TRUTH, read_frames(film), read_frames(tmp_path / "one")) > 8


def test_files_get_what_frames_in_memory_get_beside_the_original(clips, tmp_path):
    assert steadyframe("deflicker", *clips, "-o", tmp_path / "out", "--key", 3, "--key", 9, "--compare").code == 0
    left, right = np.split(read_frames(tmp_path / "out"), 2, axis=2)
    np.testing.assert_array_equal(left, read_frames(clips[1]))
    assert in_levels(right - sf.deflicker(*map(read_frames, clips), key=[3, 9])).max() < 0.6


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--key", 14], "from 0 to 13"),
        (["--key", -1], "from 0 to 13"),
        (["--key", 2, "--smooth", 0], "above 0"),
        (["--report", "notes.txt"], ".html"),
        (["third.mp4"], "one or two"),
    ],
)
def test_mistakes_are_refused_before_the_work(clips, tmp_path, arguments, words):
    finished = steadyframe("deflicker", *clips, "-o", tmp_path / "out", *arguments)
    assert (finished.code, words in " ".join(finished.err.split())) == (2, True)
    assert sorted(tmp_path.iterdir()) == sorted(clips)


def test_a_processed_path_needs_an_output(clips):
    with pytest.raises(sf.SteadyframeError, match="as paths with an output"):
        sf.deflicker(*clips)


def test_options_may_be_numpys_numbers(clips, tmp_path):
    options = {"key": np.array([1]), "smooth": np.float32(0.5), "height": np.int64(32)}
    assert sf.deflicker(*clips, tmp_path / "out.mp4", end=0.1, **options).height == 32


def test_a_smaller_height_is_filtered_at_that_size(clips, tmp_path, monkeypatch):
    sizes, push = set(), Filter.push
    monkeypatch.setattr(Filter, "push", lambda *a, **k: sizes.update({a[1].shape, a[2].shape}) or push(*a, **k))
    sf.deflicker(*clips, tmp_path / "out", height=32)
    assert sizes == {(32, 48, 3)}
    truth, before = (clip.reshape(14, 32, 2, 48, 2, 3).mean((2, 4)) for clip in (TRUTH, read_frames(clips[1])))
    assert gain_db(truth, before, read_frames(tmp_path / "out")) > 8


def test_a_cutout_is_the_source_with_the_steadied_matte_as_its_alpha(clips, tmp_path):
    mattes = write_frames(tmp_path / "mattes", pumping(SOURCE, 0.1).mean(3)[:, ::2, ::2] > 0.5)
    sf.deflicker(clips[0], mattes, tmp_path / "steady")
    assert steadyframe("deflicker", clips[0], mattes, "-o", tmp_path / "out", "--cutout").code == 0
    cut = read_frames(tmp_path / "out")
    np.testing.assert_array_equal(cut[..., :3], read_frames(clips[0]))
    alpha = [cv2.resize(matte, (96, 64)) for matte in read_frames(tmp_path / "steady")]
    np.testing.assert_allclose(cut[..., 3], alpha, atol=1.1 / 255)
    assert "no source" in steadyframe("deflicker", mattes, "-o", tmp_path / "other", "--cutout").err
