"""The body of a process that is killed during a render. It imports no torch, so that it starts at once."""

import itertools
import os
import signal
import sys

from steadyframe.render import segments
from tests.commands import steadyframe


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
