import re

import pytest

import steadyframe as sf
from tests.commands import steadyframe
from tests.filtering import pumping, toned
from tests.footage import panning, read_frames, write_frames

SOURCE = panning(14)


def test_the_report_shows_the_drift_that_went_and_keeps_names_as_text(tmp_path):
    clips = write_frames(tmp_path / "source", SOURCE), write_frames(tmp_path / "<b>&", pumping(toned(SOURCE)))
    options = ["--compare", "--height", 48, "--start", 0.08, "--report", tmp_path / "report.html", "--json"]
    result = steadyframe("deflicker", *clips, "-o", tmp_path / "out", *options).json
    page = (tmp_path / "report.html").read_text()

    assert result["report"] == str(tmp_path / "report.html")
    assert read_frames(tmp_path / "out").shape == (12, 48, 144, 3)
    assert "&lt;b&gt;&amp;" in page
    assert "frames 2 to 13" in page
    assert (page.count("<canvas"), page.count("<img")) == (3, 6)
    drifts = re.findall(r"([\d.]+) → ([\d.]+)", page)
    assert len(drifts) == 2
    assert all(float(after) < float(before) / 3 for before, after in drifts)


@pytest.mark.filterwarnings("ignore:.*not from this render")
def test_other_frames_in_the_outputs_folder_stay_out_of_the_report(tmp_path):
    clips = write_frames(tmp_path / "source", SOURCE), write_frames(tmp_path / "made", pumping(toned(SOURCE)))
    write_frames(tmp_path / "used", 1 - SOURCE)
    for name in ("new", "used"):
        sf.deflicker(*clips, tmp_path / name, start=0.4, force=True, report=tmp_path / f"{name}.html")
    assert (tmp_path / "used.html").read_text() == (tmp_path / "new.html").read_text()
