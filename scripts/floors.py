"""Print pip constraints that hold each dependency in pyproject.toml to the lowest version that it allows."""

import itertools
import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
requirements = itertools.chain(project["dependencies"], *project["optional-dependencies"].values())
for requirement in requirements:
    floor = re.fullmatch(r"([\w-]+)>=([\d.]+)(?:,<[\d.]+)?(;.*)?", requirement)
    if floor is None:
        raise SystemExit(f"{requirement} has no floor. Write it as name>=version.")
    print(f"{floor[1]}=={floor[2]}{floor[3] or ''}")
