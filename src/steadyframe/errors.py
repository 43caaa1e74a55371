"""What steadyframe raises and warns with."""


class SteadyframeError(ValueError):
    """A problem that the user can mend. The message gives the finding and the fix."""


class SteadyframeWarning(UserWarning):
    """Something was skipped or dropped, and the work went on."""
