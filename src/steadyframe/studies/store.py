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
        self._format = _format(to_version_2)
        check_output(folder, force=True, folder=True)
        if (stored := stored_identity(folder, to_version_2)) is not None:
            self._check_against(stored)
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

    def outcomes(self) -> list[Outcome]:
        """Of every trial in the folder, whichever study ran it."""
        trials = []
        for path in sorted(self.folder.glob("trials/*.json")):
            try:
                saved = json.loads(path.read_bytes())
                trials.append(Trial(saved["arm"], saved["seed"]))
            except (ValueError, KeyError, TypeError):
                warn(f"{path} is damaged, so that trial is left out.")
        return list(filter(None, map(self.read, trials)))

    def write(self, outcome: Outcome) -> None:
        if not self._settings.exists():
            write_json(self._settings, self._format.stamped({"identity": self.identity}))
        result = {**vars(outcome.findings), "seconds": outcome.seconds, "error": outcome.error}
        write_json(self._path(outcome.trial), {"version": self._format.version, **vars(outcome.trial), **result})

    def _path(self, trial: Trial) -> Path:
        return self.folder / "trials" / f"{trial.name}.json"

    def _check_against(self, stored: dict[str, Any]) -> None:
        self.identity = as_begun(self.identity, stored)
        if changed := differences(stored, self.identity):
            raise SteadyframeError(
                f"{self.folder} holds results made with other settings: {changed}. Repeat the earlier command, or "
                "choose another folder."
            )


def stored_identity(folder: Path, to_version_2: Migration = dict) -> dict[str, Any] | None:
    """None if the folder holds no results."""
    settings = folder / "settings.json"
    if not settings.exists():
        return None
    try:
        content = json.loads(settings.read_bytes())
    except ValueError as error:
        raise SteadyframeError(f"{settings} is damaged. Choose another folder.") from error
    return dict(_format(to_version_2).opened(content, settings)["identity"])


def write_json(path: Path, content: Any) -> None:
    write_file(path, json.dumps(content, indent=1).encode())


def _format(to_version_2: Migration) -> Format:
    return Format("steadyframe results", (lambda old: old | {"identity": to_version_2(old["identity"])},))
