import numpy as np

from steadyframe.media import arrays
from steadyframe.media.sampling import frames_with_content, sample_frames
from tests.footage import panning


def test_a_sampled_frame_is_read_once(monkeypatch):
    frames, reads = panning(8).astype(np.float32), []
    clip = arrays.ArrayClip(frames)
    monkeypatch.setattr(arrays, "read_input", lambda frame: reads.append(1) or frame)
    np.testing.assert_array_equal(list(sample_frames(clip, 4)), frames[::2])
    assert len(reads) == 4


def test_a_clip_of_titles_gives_its_fullest_frames():
    frames = np.zeros((9, 64, 96, 3), np.float32)
    frames[2, :1], frames[5, :4], frames[7, :3] = 1, 1, 1
    assert [index for index, _ in frames_with_content(arrays.ArrayClip(frames), 3)] == [5, 7]
