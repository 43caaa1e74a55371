"""A folder of trial results.

Format 2: `settings.json` holds `format`, `version` and `identity`, which is all that the trials have in common.
`trials/NAME.json` holds `version`, `arm`, `seed`, `figures`, `pictures`, `seconds` and `error`. Any other file in the
folder is made from these.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from steadyframe.errors import SteadyframeError, warn
from steadyframe.storage import Format, check_output, differences, write_file
from steadyframe.studies.trial import Findings, Outcome, Trial
from steadyframe.training.identity import as_begun

Migration = Callable[[dict[str, Any]], dict[str, Any]]


class Store:
    """Opening one writes nothing. It refuses a folder that holds anything but results of the same identity.

    `to_version_2` brings up to date the identity in a folder of version 1. `identity` is then the stored one.
    """

    def __init__(self, folder: Path, identity: dict[str, Any], to_version_2: Migration = dict) -> None:
        self.folder, self._settings = folder, folder / "settings.json"
        self.identity = json.loads(json.dumps(identity))
        self._format = Format("steadyframe results", (lambda old: old | {"identity": to_version_2(old["identity"])},))
        check_output(folder, force=True, folder=True)
        if self._settings.exists():
            self._check_settings()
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
            write_json(self._settings, self._format.stamped({"identity": self.identity}))
        result = {**vars(outcome.findings), "seconds": outcome.seconds, "error": outcome.error}
        write_json(self._path(outcome.trial), {"version": self._format.version, **vars(outcome.trial), **result})

    def _path(self, trial: Trial) -> Path:
        return self.folder / "trials" / f"{trial.name}.json"

    def _check_settings(self) -> None:
        try:
            content = json.loads(self._settings.read_bytes())
        except ValueError as error:
            raise SteadyframeError(f"{self._settings} is damaged. Choose another folder.") from error
        stored = self._format.opened(content, self._settings)["identity"]
        self.identity = as_begun(self.identity, stored)
        if changed := differences(stored, self.identity):
            raise SteadyframeError(
                f"{self.folder} holds results made with other settings: {changed}. Repeat the earlier command, or "
                "choose another folder."
            )


def write_json(path: Path, content: Any) -> None:
    write_file(path, json.dumps(content, indent=1).encode())
