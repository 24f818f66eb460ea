"""The extension's files in a server's `extension` folder."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dbautoml import __version__
from dbautoml.engines.postgres import ddl

_HOME_MARK = "# environment: "
_CONTROL = f"""\
comment = 'AutoML in SQL: fit with one call, score with another'
default_version = '{{version}}'
encoding = 'UTF8'
relocatable = false
superuser = true
{_HOME_MARK}{{home}}
"""


@dataclass(frozen=True)
class Extension:
    boot: Path  # the file that loads the backend, at the top of the server's Python environment

    @cached_property
    def _script(self) -> str:
        return ddl.extension_script(self.boot)

    @property
    def version(self) -> str:
        """Such as 0.1.0+9f2c41d7. Two builds of one release differ here if their SQL does."""
        return f"{__version__}+{hashlib.sha256(self._script.encode()).hexdigest()[:8]}"

    def write(self, folder: Path, versions_in_use: Iterable[str]) -> None:
        """Replaces the folder's files, with a way to update from each version in use."""
        update = ddl.update_script(self.boot)
        contents = {f"automl--{self.version}.sql": self._script}
        for old in set(versions_in_use) - {self.version}:
            contents[f"automl--{old}--{self.version}.sql"] = update
        # Last, since it makes the others count.
        contents["automl.control"] = _CONTROL.format(version=self.version, home=self.boot.parent)
        for name, content in contents.items():
            (folder / f"{name}.new").write_text(content, encoding="utf-8")
            (folder / f"{name}.new").replace(folder / name)
        remove(folder, keep=contents)


def installed_home(folder: Path) -> Path | None:
    control = folder / "automl.control"
    home = control.read_text().partition(_HOME_MARK)[2].strip() if control.exists() else ""
    return Path(home) if home else None


def remove(folder: Path, keep: Iterable[str] = ()) -> None:
    for file in (*folder.glob("automl--*.sql"), *folder.glob("automl.control")):
        if file.name not in keep:
            file.unlink()
