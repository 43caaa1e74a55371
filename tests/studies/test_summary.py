import csv

import pytest

from steadyframe.studies.summary import as_csv
from steadyframe.studies.trial import Findings, Outcome, Trial


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r\n=1"])
def test_text_stays_text_in_a_spreadsheet_and_numbers_stay_numbers(text):
    outcome = Outcome(Trial({"method": text}, 0), Findings({"gain": -1.5}), 1, text)
    (line,) = csv.DictReader(as_csv([outcome]).decode().splitlines())
    assert line["method"] == line["error"] == f"'{text.strip()}"
    assert line["gain"] == "-1.5"
