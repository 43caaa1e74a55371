"""A folder of trial results.

Format 1: `settings.json` holds `format`, `version` and `identity`, which is all that the trials have in common.
`trials/NAME.json` holds `version`, `arm`, `seed`, `figures`, `pictures`, `seconds` and `error`. Any other file in the
folder is made from these.
"""

import json
from pathlib import Path
from typing import Any

from steadyframe.errors import SteadyframeError, warn
from steadyframe.storage import check_output, differences, write_file
from steadyframe.studies.trial import Findings, Outcome, Trial

_FORMAT = "steadyframe results"
_VERSION = 1


class Store:
    """Opening one writes nothing. It refuses a folder that holds anything but results of the same identity.

    `implied` holds the settings that a folder was made with, if it does not name them.
    """

    def __init__(self, folder: Path, identity: dict[str, Any], implied: dict[str, Any] | None = None) -> None:
        self.folder, self._settings = folder, folder / "settings.json"
        self._identity = json.loads(json.dumps(identity))
        check_output(folder, force=True, folder=True)
        if self._settings.exists():
            self._check_settings(implied or {})
        elif any(folder.glob("[!.]*")):
            raise SteadyframeError(f"{folder} holds other files, and no earlier results. Choose a new or empty folder.")

    def read(self, trial: Trial) -> Outcome | None:
        path = self._path(trial)
        if not path.exists():
            return None
        try:
            saved = json.loads(path.read_bytes())
            return Outcome(trial, Findings(saved["figures"], saved["pictures"]), saved["seconds"], saved["error"])
        except (ValueError, KeyError, TypeError):
            warn(f"{path} is damaged, so that trial counts as missing.")
            return None

    def write(self, outcome: Outcome) -> None:
        if not self._settings.exists():
            write_json(self._settings, {"format": _FORMAT, "version": _VERSION, "identity": self._identity})
        result = {**vars(outcome.findings), "seconds": outcome.seconds, "error": outcome.error}
        write_json(self._path(outcome.trial), {"version": _VERSION, **vars(outcome.trial), **result})

    def _path(self, trial: Trial) -> Path:
        return self.folder / "trials" / f"{trial.name}.json"

    def _check_settings(self, implied: dict[str, Any]) -> None:
        try:
            saved = json.loads(self._settings.read_bytes())
            is_ours, is_newer = saved["format"] == _FORMAT, saved["version"] > _VERSION
        except (ValueError, KeyError, TypeError):
            is_ours = is_newer = False
        if not is_ours:
            raise SteadyframeError(f"{self._settings} is damaged, or is not steadyframe's. Choose another folder.")
        if is_newer:
            raise SteadyframeError(f"{self.folder} is from a newer steadyframe. Upgrade, or choose another folder.")
        if changed := differences(implied | saved["identity"], self._identity):
            raise SteadyframeError(
                f"{self.folder} holds results made with other settings: {changed}. Repeat the earlier command, or "
                "choose another folder."
            )


def write_json(path: Path, content: Any) -> None:
    write_file(path, json.dumps(content, indent=1).encode())
