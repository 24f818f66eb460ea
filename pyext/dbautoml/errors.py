"""The one exception tree. Each class carries the SQLSTATE that Postgres reports for it."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

# Messages quote what the caller gave, which may be of any length and hold anything.
_MOST_CHARACTERS = 4_000
_UNSENDABLE = re.compile("[\0\ud800-\udfff]")
_COMPARED_CHARACTERS = 200


class AutoMLError(Exception):
    """Something the caller can understand and usually mend."""

    sqlstate = "P0001"

    def __init__(self, message: str, hint: str | None = None) -> None:
        self.message = _sendable(message)
        self.hint = hint and _sendable(hint)
        super().__init__(self.message, self.hint)

    def __str__(self) -> str:
        return f"{self.message}. {self.hint}" if self.hint else self.message


class InvalidArgument(AutoMLError):
    """A budget, option, name or other argument is not acceptable."""

    sqlstate = "22023"


class UnknownColumn(AutoMLError):
    """A target, feature or option names a column that is not there."""

    sqlstate = "42703"


class DataError(AutoMLError):
    """The rows cannot be used: none at all, one class, or text where a number was."""

    sqlstate = "22000"


class InvalidModel(AutoMLError):
    """A blob is damaged, foreign, or in a newer format."""

    sqlstate = "22P03"


class FitFailed(AutoMLError):
    """The training process ended without a model."""

    sqlstate = "38000"


class UnknownTable(AutoMLError):
    """No table, view or file has this name."""

    sqlstate = "42P01"


class UnknownModel(AutoMLError):
    """No model has this name, or no such version of it exists."""

    sqlstate = "42704"


class PermissionDenied(AutoMLError):
    """The model belongs to another role."""

    sqlstate = "42501"


class NameTaken(AutoMLError):
    """A model, table or view of this name exists and is not ours to replace."""

    sqlstate = "42710"


class InUse(AutoMLError):
    """Something else depends on what was to be dropped."""

    sqlstate = "2BP01"


class LimitExceeded(AutoMLError):
    """The input is past a stated limit."""

    sqlstate = "54000"


class Cancelled(AutoMLError):
    """The caller interrupted the statement."""

    sqlstate = "57014"


class SetupError(AutoMLError):
    """The installation or the catalog is not in the state that the call needs."""

    sqlstate = "55000"


def nearest(name: str, known: Iterable[str]) -> str | None:
    """A "Did you mean" hint, where one of the known names is close."""
    by_folded = {_comparable(candidate): candidate for candidate in known}
    matches = get_close_matches(_comparable(name), by_folded, n=1, cutoff=0.5)
    return f'Did you mean "{by_folded[matches[0]]}"?' if matches else None


def is_storable(text: str) -> bool:
    """JSON can spell characters that no engine's text holds."""
    return not _UNSENDABLE.search(text)


def _comparable(name: str) -> str:
    return name[:_COMPARED_CHARACTERS].casefold()


def _sendable(text: str) -> str:
    """Short enough for a log, and with no character that an engine cannot pass on."""
    if len(text) > _MOST_CHARACTERS:
        text = f"{text[: _MOST_CHARACTERS // 4]} ... {text[-_MOST_CHARACTERS // 2 :]}"
    return _UNSENDABLE.sub("\N{REPLACEMENT CHARACTER}", text)
