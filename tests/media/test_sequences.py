"""Which images of a folder are its clip, and in what order. A warning fails a test that does not expect it."""

import random
from datetime import datetime, timedelta
from fractions import Fraction
from pathlib import Path

import pytest
from PIL import Image

import steadyframe as sf
from steadyframe.media.images.sequences import one_sequence
from steadyframe.media.images.stills import natural_order
from steadyframe.media.inputs import open_clip

DAY, HOUR, MINUTE = timedelta(days=1), timedelta(hours=1), timedelta(minutes=1)


def ordered(names):
    paths = sorted(map(Path, names), key=lambda path: natural_order(path.name))
    return [path.name for path in one_sequence(Path("in"), paths)]


@pytest.mark.parametrize(
    ("form", "step"),
    [
        *((form, DAY) for form in ("%Y-%m-%d", "%Y%m%d", "%d-%m-%Y", "%m-%d-%Y", "%d%m%Y", "%d.%m.%y", "%y%m%d")),
        *((form, DAY) for form in ("%d %b %Y", "%B %d, %Y", "cam2_%Y_%m_%d_roof")),
        ("%d-%m-%Y", 7 * DAY),
        *((form, HOUR) for form in ("%Y-%m-%d_%H", "%d-%m-%Y %Hh%M", "%m-%d-%Y at %I.%M.%S %p")),
        *((form, MINUTE) for form in ("IMG_%Y%m%d_%H%M%S", "%Y%m%d%H%M", "%Y-%m-%dT%H-%M", "%H-%M", "%H%M%S")),
        *((form, MINUTE / 12) for form in ("%H-%M-%S", "t%H%M%S", "%d.%m.%Y_%H.%M.%S", "%H-%M-%S_%d-%m-%Y")),
    ],
)
@pytest.mark.parametrize("turn", [datetime(2024, 1, 1), datetime(2024, 3, 1), datetime(2024, 6, 5, 11)])
def test_a_time_lapse_is_in_order_as_the_minute_day_month_or_year_turns(form, step, turn):
    before = random.Random(form).randrange(2, 18)
    names = [f"{turn + (index - before) * step:{form}}.jpg" for index in range(20)]
    assert ordered(names) == names


@pytest.mark.parametrize("numbers", [[9997, 9998, 9999, 1, 2, 3], [9998, 9999, 0, 1, 2], [*range(9000, 10_000), 1]])
def test_a_counter_that_wraps(numbers):
    names = [f"IMG_{number:04}.JPG" for number in numbers]
    assert ordered(names) == names


@pytest.mark.parametrize(
    "numbers", [[1, 2, 3, 2001, 2002], [10101, 10102, 10103, 10104, 20101, 20102], [57, 58, 102, 103]]
)
@pytest.mark.parametrize("digits", [4, 6])
def test_a_counter_with_a_gap_is_not_taken_for_a_time(numbers, digits):
    names = [f"{number:0{digits}}.png" for number in numbers]
    with pytest.warns(sf.SteadyframeWarning, match="lacks frames between"):
        assert ordered(names) == names


def test_exif_orders_the_runs_of_a_counter_but_not_the_frames_in_one(tmp_path):
    minutes = {"DJI_0998": 0, "DJI_0999": 1, "DJI_0005": 58, "DJI_0006": 59, "DJI_0007": 2}  # the clock goes back
    for name, minute in minutes.items():
        (exif := Image.Exif()).get_ifd(0x8769)[0x9003] = f"2024:10:27 02:{minute:02}:00"
        Image.new("RGB", (8, 8)).save(tmp_path / f"{name}.jpg", exif=exif)
    clip = open_clip(tmp_path, 23.976)
    assert ([path.stem for path in clip.paths], clip.info.rate) == (list(minutes), Fraction(24000, 1001))


@pytest.mark.parametrize(
    "names",
    [
        "a1.png a2.png b1.png b2.png",
        "c1_1.png c1_2.png c2_1.png c2_2.png",
        "01_01.png 01_02.png 02_01.png 02_02.png",
        "1.png 2.png 1.jpg 2.jpg",
        "2024-01-31_cam1.jpg 2024-01-31_cam2.jpg 2024-02-01_cam1.jpg 2024-02-01_cam2.jpg",
    ],
)
def test_two_sequences_are_never_mixed(names):
    with pytest.raises(sf.SteadyframeError, match="holds 2 sequences"):
        ordered(names.split())


@pytest.mark.parametrize(
    "names",
    [
        "a.png b.png c.png",
        "0601_2350.png 0601_2355.png 0602_0000.png 0602_0005.png",
        "1.png 2.JPG 3.png",
        "1_af.png 2_af.png 3_c.png 4_c.png",
        "1_2024-05-02.png 2_2024-05-01.png 3_2024-05-01.png",
        "1.png",
    ],
)
def test_other_names_are_one_clip(names):
    assert ordered(names.split()) == names.split()
