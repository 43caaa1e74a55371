"""Ways to stop a render midway. This imports no torch, so that a process to be killed starts at once."""

import itertools
import os
import signal
import sys

import pytest

import steadyframe as sf
from steadyframe.render import segments
from tests.commands import steadyframe


def stopped(model, source, output, frame=17, **options):
    """As by Ctrl-C, once this many frames are done."""

    def on_progress(progress):
        if progress.count == frame:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sf.run(model, source, output, on_progress=on_progress, **options)


def die_while(arguments, moment):
    """Run a command, and die by SIGKILL at the given one of the times that Python touches the work folder."""
    segments.MOST_FRAMES, counter = 7, itertools.count()

    def watch(event, details):
        if event.startswith(("open", "os.", "shutil.")) and ".partial" in str(details) and next(counter) == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    finished = steadyframe(*arguments)
    # Killed after its last step but one, a render has nothing left to do but to say that its output is there.
    assert finished.code == 0 or "already exists" in finished.err, finished.err
