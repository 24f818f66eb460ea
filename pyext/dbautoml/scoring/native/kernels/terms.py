"""Finds a vocabulary's terms in texts, as `text.terms` defines them, and adds up their weights.

Texts are code points, laid end to end. A term is known by a hash of 64 bits.
"""

import math

from dbautoml.scoring.native.kernels.inputs import GOLDEN
from dbautoml.scoring.native.primitives import Doubles, Int8s, Int16s, Int32s, Int64s, Singles
from dbautoml.scoring.text.terms import LONGEST_PIECE, LONGEST_TOKEN, SHORTEST_PIECE

IN_WORD, IS_BETWEEN, IS_ALONE = range(3)
# The words of a slot in the table of terms. An empty slot has the number 0.
_HASH, _NUMBER, TERM_WORDS = range(3)
_SPACE = ord(" ")


def index_terms(count: int, text: Int32s, ends: Int64s, table: Int64s, mask: int) -> None:
    for term in range(count):
        key = 0
        for at in range(ends[term], ends[term + 1]):
            key = _stir(key, text[at])
        slot = _term_slot(key, table, mask)
        slot[_HASH], slot[_NUMBER] = key, term + 1


def find_terms(
    count: int,
    text: Int32s,
    ends: Int64s,
    kinds: Int8s,
    table: Int64s,
    mask: int,
    seen: Int8s,
    found: Int32s,
    found_ends: Int64s,
) -> None:
    """Lists each text's terms once. `seen` is zero for every term, before and after."""
    total = 0
    for row in range(count):
        at, end, previous = ends[row], ends[row + 1], 0
        while at < end:
            first, kind = at, kinds[text[at]]
            at += 1
            if kind == IS_BETWEEN:
                continue
            limit = min(end, first + LONGEST_TOKEN) if kind == IN_WORD else at
            while at < limit and kinds[text[at]] == IN_WORD:
                at += 1
            word, pair = _stir(0, _SPACE), previous
            for place in range(first, at + 1):
                code = text[place] if place < at else _SPACE
                word, pair = _stir(word, code), _stir(pair, code)
            total = _note_term(word, table, mask, seen, found, total)
            if previous:
                total = _note_term(pair, table, mask, seen, found, total)
            previous = word
            for begin in range(first - 1, at + 2 - SHORTEST_PIECE):
                piece = 0
                for place in range(begin, min(begin + LONGEST_PIECE, at + 1)):
                    piece = _stir(piece, text[place] if first <= place < at else _SPACE)
                    if place - begin + 1 >= SHORTEST_PIECE:
                        total = _note_term(piece, table, mask, seen, found, total)
        found_ends[row + 1] = total
        for place in range(found_ends[row], total):
            seen[found[place] + 1] = 0


def weigh_terms(
    count: int,
    found: Int32s,
    found_ends: Int64s,
    mass: Singles,
    weights: Singles,
    bias: Doubles,
    scores: int,
    flag_outputs: Int16s,
    out: Doubles,
    outputs: int,
) -> None:
    """`flag_outputs` has the output that each term sets, or 0. `out` starts as zeros."""
    for row in range(count):
        own, total = out + row * outputs, 1.0
        for place in range(found_ends[row], found_ends[row + 1]):
            term = found[place]
            total += mass[term]
            for score in range(scores):
                own[score] += weights[term * scores + score]
            if flag_outputs[term]:
                own[flag_outputs[term]] = 1.0
        for score in range(scores):
            own[score] = own[score] / math.sqrt(total) + bias[score]


def _stir(key: int, code: int) -> int:
    mixed = (key + code + 1) * GOLDEN
    return mixed ^ (mixed >> 32 & 0xFFFFFFFF)


def _term_slot(key: int, table: Int64s, mask: int) -> Int64s:
    position = key
    while True:
        slot = table + (position & mask) * TERM_WORDS
        if slot[_HASH] == key or not slot[_NUMBER]:
            return slot
        position += 1


def _note_term(key: int, table: Int64s, mask: int, seen: Int8s, found: Int32s, total: int) -> int:
    """With no branch to mispredict: an unknown or repeated term is written, and then not kept."""
    number = _term_slot(key, table, mask)[_NUMBER]
    is_new = (number != 0) & (seen[number] == 0)
    found[total], seen[number] = number - 1, 1
    return total + is_new
