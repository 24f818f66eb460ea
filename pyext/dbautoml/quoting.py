"""Names and values as SQL text, read alike by both engines."""

import re
import string

_PART = r'"(?:[^"]|"")+"|[^\W\d][\w$]*'
_QUALIFIED = re.compile(rf"\s*(?:{_PART})(?:\s*\.\s*(?:{_PART})){{0,2}}\s*")
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def identifier(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def literal(text: str) -> str:
    """A string constant that means the same whatever `standard_conforming_strings` says."""
    quoted = "'" + text.replace("'", "''") + "'"
    return "E" + quoted.replace("\\", "\\\\") if "\\" in text else quoted


def split_name(name: str, *, fold: bool) -> tuple[str, ...]:
    """The parts of a name as written in FROM. Any other text is one part, exactly as given.

    With `fold`, unquoted parts go to lower case, as on Postgres.
    """
    if not _QUALIFIED.fullmatch(name):
        return (name,)
    return tuple(unquote(part, fold=fold) for part in re.findall(_PART, name))


def role_name(role: str | None) -> str | None:
    """The name itself, of a role as SQL spells it."""
    return role and split_name(role, fold=False)[0]


def unquote(part: str, *, fold: bool) -> str:
    if part.startswith('"'):
        return part[1:-1].replace('""', '"')
    return part.translate(_ASCII_LOWER) if fold else part
