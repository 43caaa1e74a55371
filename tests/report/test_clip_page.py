import re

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
    assert "Frames 2 to 13" in page
    assert page.count("<canvas") == page.count("<img") == 3
    drifts = re.findall(r"([\d.]+) → ([\d.]+)", page)
    assert len(drifts) == 2
    assert all(float(after) < float(before) / 3 for before, after in drifts)
