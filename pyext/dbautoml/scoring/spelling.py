"""How numbers and dates are spelled in text.

The patterns keep to what Python, RE2 (Arrow, DuckDB) and Postgres all read alike, so that a
single value, a column and generated SQL accept the same text.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from dbautoml.errors import InvalidArgument

SPACES = " \t\r\n\u00a0\u202f"

# Trimmed and in lower case, these mean NULL in a column of numbers or dates.
BLANKS = frozenset(
    {"", "-", "--", "?", ".", "na", "n/a", "#n/a", "n.a.", "null", "none", "nil", "missing"}
    | {"unknown", "\\n", "nan", "nat"}
    | {sign + word for sign in ("", "+", "-") for word in ("inf", "infinity")}
)

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

# The formats, besides ISO 8601, that dates held as text are tried in.
MONTH_FIRST = ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y")
DAY_FIRST = ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y")
PLAIN_DATES = (
    "%d.%m.%Y", "%d.%m.%y", "%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y",
    "%b %d, %Y", "%B %d, %Y",
)  # fmt: skip
TIMES = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p")

# A two-digit year below this is in the 2000s, as in POSIX.
CENTURY_PIVOT = 69

_CURRENCY = "[$€£¥₹]"
_GAP = " \u00a0\u202f"


def number_pattern(decimal_comma: bool) -> str:
    """Matches a whole trimmed number, with any grouping, currency sign or percent sign."""
    point, group = (",", f"[.'{_GAP}]") if decimal_comma else ("[.]", f"[,'{_GAP}]")
    whole = f"(?:[0-9]+|[0-9]{{1,3}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}})"
    digits = f"(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?"
    prefix = f"(?:[-+]?(?:{_CURRENCY}[{_GAP}]?)?|{_CURRENCY}[{_GAP}]?[-+])"
    return f"^{prefix}{digits}(?:[{_GAP}]?(?:%|{_CURRENCY}))?$"


def ornament_pattern(decimal_comma: bool) -> str:
    """Matches each character of a number that does not bear on its value."""
    return "[^-0-9eE,]" if decimal_comma else "[^-0-9eE.]"


@dataclass(frozen=True)
class DatePattern:
    """A regular expression for trimmed, lower-case text, and the field in each of its groups."""

    named: str
    fields: tuple[str, ...]

    @property
    def numbered(self) -> str:
        """The same with plain groups, since Postgres has no named ones."""
        return re.sub(r"\(\?P<\w+>", "(", self.named)


_ZONE = "(?:z|utc|(?P<zone_sign>[-+])(?P<zone_hour>[0-9]{2})(?::?(?P<zone_minute>[0-9]{2}))?)"
_FRACTION = "(?P<fraction>[0-9]{1,6})[0-9]*"
_ISO = (
    "(?P<year>[0-9]{4})-(?P<month>[0-9]{2})-(?P<day>[0-9]{2})"
    "(?:[t ](?P<hour>[0-9]{2})(?::(?P<minute>[0-9]{2})"
    f"(?::(?P<second>[0-9]{{2}})(?:[.]{_FRACTION})?)?)? ?{_ZONE}?)?"
)
_MONTH_NAME = f"(?P<month_name>{'|'.join(MONTHS)})[a-z]*"
_DIRECTIVES = {
    "%Y": "(?P<year>[0-9]{4})",
    "%y": "(?P<short_year>[0-9]{2})",
    "%m": "(?P<month>[0-9]{1,2})",
    "%b": _MONTH_NAME,
    "%B": _MONTH_NAME,
    "%d": "(?P<day>[0-9]{1,2})",
    "%a": "[a-z]+",
    "%A": "[a-z]+",
    "%H": "(?P<hour>[0-9]{1,2})",
    "%I": "(?P<hour>[0-9]{1,2})",
    "%p": "(?P<half>am|pm)",
    "%M": "(?P<minute>[0-9]{2})",
    "%S": "(?P<second>[0-9]{2})",
    "%f": _FRACTION,
    "%z": _ZONE,
    " ": " +",
}


@lru_cache(maxsize=256)
def date_pattern(date_format: str | None) -> DatePattern:
    """The pattern for a strptime format, or for ISO 8601.

    The C library's strptime is no use here: it follows the locale, and takes 30 February.
    """
    tokens = re.findall("%.|.", date_format or "", re.DOTALL)
    body = "".join(map(_token_pattern, tokens)) if date_format else _ISO
    fields = tuple(re.findall(r"\(\?P<(\w+)>", body))
    if len(set(fields)) < len(fields) or not {"year", "short_year"} & set(fields):
        raise InvalidArgument(f'The date format "{date_format}" needs a year, and each part once')
    return DatePattern(f"^{body}$", fields)


def _token_pattern(token: str) -> str:
    if token in _DIRECTIVES:
        return _DIRECTIVES[token]
    if token.startswith("%"):
        raise InvalidArgument(f'A date format cannot hold "{token}"')
    return re.escape(token.lower())
