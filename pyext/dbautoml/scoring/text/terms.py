"""What a text's terms are. The compiled scorer and the graph are held to this definition.

Characters are told apart by fixed ranges, and not by a locale or a version of Unicode.
"""

import re
import unicodedata
from collections.abc import Sequence

from dbautoml.manifest import NULL_TEXT

# Every text begins with this token, so that none is empty and the first word has a pair.
START = f"{NULL_TEXT} "
LONGEST_TOKEN = 30
SHORTEST_PIECE, LONGEST_PIECE = 3, 5

# Controls, spaces, and the marks that only choose how an emoji is drawn.
BETWEEN = (
    (0x00, 0x20), (0x7F, 0xA0), (0x1680, 0x1680), (0x2000, 0x200B), (0x2028, 0x202F),
    (0xFE00, 0xFE0F), (0xFEFF, 0xFEFF),
)  # fmt: skip
# Each is a token by itself: punctuation, symbols, emoji, and Chinese and Japanese characters.
ALONE = (
    (0x21, 0x2F), (0x3A, 0x40), (0x5B, 0x60), (0x7B, 0x7E), (0xA1, 0xBF), (0xD7, 0xD7),
    (0xF7, 0xF7), (0x60C, 0x60C), (0x61B, 0x61F), (0x964, 0x965), (0x2010, 0x2027),
    (0x2030, 0x2BFF), (0x2E00, 0x9FFF), (0xF900, 0xFAFF), (0x1F000, 0x3FFFF),
)  # fmt: skip


def token_pattern(escape: str) -> str:
    """`escape` formats a code point as the regular expression engine spells one."""

    def members(ranges: Sequence[tuple[int, int]]) -> str:
        return "".join(f"{escape % first}-{escape % last}" for first, last in ranges)

    return f"[^{members(BETWEEN + ALONE)}]{{1,{LONGEST_TOKEN}}}|[{members(ALONE)}]"


TOKEN = re.compile(token_pattern(r"\U%08x"))


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()


def tokens_of(text: str) -> list[str]:
    return TOKEN.findall(START + folded(text))


def phrase(*tokens: str) -> str:
    """The term for a token, or for two neighbours."""
    return f" {' '.join(tokens)} "


def pieces(token: str) -> list[str]:
    """The other terms: the runs of characters in a token that has a space on each side."""
    padded, sizes = phrase(token), range(SHORTEST_PIECE, LONGEST_PIECE + 1)
    return [padded[at : at + size] for size in sizes for at in range(len(padded) - size + 1)]


def is_phrase(term: str) -> bool:
    return term[0] == term[-1] == " "


def is_word(term: str) -> bool:
    return is_phrase(term) and " " not in term[1:-1]
