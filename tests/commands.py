"""Run the command line, in this process or in one of its own."""

import contextlib
import io
import json
import sys
from typing import NamedTuple

from steadyframe.cli import main


class Finished(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def steadyframe(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            return Finished(stop.code, out.getvalue(), err.getvalue())


def command_line(*arguments):
    return [sys.executable, "-m", "steadyframe", *map(str, arguments)]
