"""What a long call tells its caller while it runs."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass

from dbautoml.records import Progress

_PROGRESS = re.compile(r"\[ *(\d+)%\] ([^:]+): (.*)", re.DOTALL)


@dataclass(frozen=True)
class Notice:
    text: str
    warning: bool = False


Message = Progress | Notice
Listener = Callable[[Message], None]


def as_line(message: Message) -> str:
    if isinstance(message, Notice):
        return message.text
    return f"[{min(message.fraction, 1):4.0%}] {message.stage}: {message.message}"


def from_line(line: str, warning: bool) -> Message:
    """Undoes `as_line`, for a message that has crossed the wire as a Postgres notice."""
    if match := _PROGRESS.fullmatch(line):
        return Progress(match[2], match[3], int(match[1]) / 100)
    return Notice(line, warning)


def log(message: Message) -> None:
    """The default listener. Python shows warnings, such as a leak, with no logging set up."""
    warning = isinstance(message, Notice) and message.warning
    level = logging.WARNING if warning else logging.INFO
    logging.getLogger("dbautoml").log(level, "%s", as_line(message))
