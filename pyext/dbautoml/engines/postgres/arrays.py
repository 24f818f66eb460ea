"""Spells a set of labels as Postgres spells an array."""

import re
from collections.abc import Iterable

_NEEDS_QUOTES = re.compile(r"""[{},"\\ \t\n\r\v\f]|^(?i:null)?$""")


def array_text(labels: Iterable[str]) -> str:
    return "{" + ",".join(map(_element, labels)) + "}"


def _element(label: str) -> str:
    if not _NEEDS_QUOTES.search(label):
        return label
    return '"' + label.replace("\\", "\\\\").replace('"', '\\"') + '"'
