"""How callers name models: `churn` is the active version, and `churn@2` a fixed one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from dbautoml.errors import AutoMLError, InvalidArgument, PermissionDenied, UnknownModel, nearest
from dbautoml.limits import MAX_NAME_LENGTH


@dataclass(frozen=True)
class Reference:
    name: str
    version: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Reference":
        match = re.fullmatch(r"([^@]+)(?:@([1-9][0-9]{0,8}))?", text)
        if not match:
            raise InvalidArgument(
                f'"{text}" does not refer to a model', "Write a name, or name@version as churn@2."
            )
        return cls(match[1], int(match[2]) if match[2] else None)

    def __str__(self) -> str:
        return self.name if self.version is None else f"{self.name}@{self.version}"


def explain_absence(wanted: Reference, own: Sequence[Reference], name_exists: bool) -> AutoMLError:
    """Why the caller, who has the versions `own` (oldest first), cannot use this one."""
    same_name = [reference for reference in own if reference.name == wanted.name]
    if same_name and wanted.version is None:
        hint = f"Name a version, or run automl_promote('{same_name[-1]}')."
        return UnknownModel(f'The model "{wanted}" has no active version', hint)
    if same_name:
        return UnknownModel(f'No such model: "{wanted}"', f'The latest is "{same_name[-1]}".')
    if name_exists:
        return PermissionDenied(f'Permission denied for the model "{wanted.name}"')
    return UnknownModel(f'No such model: "{wanted}"', nearest(wanted.name, (r.name for r in own)))


def check_name(name: str) -> str:
    if not name.strip() or "@" in name or not name.isprintable():
        raise InvalidArgument(
            f"A model cannot be named {name!r}", 'Use printable characters other than "@".'
        )
    if len(name) > MAX_NAME_LENGTH:
        raise InvalidArgument(f"A model's name has at most {MAX_NAME_LENGTH} characters")
    return name
