"""Trees, at one bit for each row.

A question is a feature and a threshold. Each distinct one is answered once for the whole tile, as
a set of 256 bits. A tree then splits sets: it starts with all the rows under label 0, and its nth
node moves those that go right from the node's own label to label n. That takes a few cycles a
node for all 256 rows, with no jump to mispredict. The sets finally become each row's label.

A handful of rows is quicker walked, and so is the bottom of a very large tree.
"""

from dbautoml.scoring.native.kernels.tiles import TILE
from dbautoml.scoring.native.primitives import (
    Doubles,
    Int8s,
    Int32s,
    Int64s,
    Lanes4,
    Lanes8,
    Lanes16,
    Vector,
    count_true,
    gather,
    load_strided,
    store,
    store_strided,
)

# The words of a set of rows. Row r is bit r // 32 of byte r % 32.
SET = 4
RANKS = TILE + 16  # one feature's ranks, and slack to keep features off each other's cache sets
GROUP = 16  # trees whose leaves are added together
FAN = 16  # thresholds compared at once
LABEL_BITS = 16

# A node's words for walking: a row goes right where its rank is above the node's.
RANKS_AT, RANK, LEFT, RIGHT, NODE_WORDS = range(5)
# A node's words for splitting: where its answers are, and where its label's set is.
ANSWERS_AT, LABEL_AT, SPLIT_WORDS = range(3)
# A tree's words. Its first nodes are split, and any others are walked.
FIRST_NODE, NODE_COUNT, SPLIT_COUNT, FIRST_LEAF, TREE_WORDS = range(5)


def rank_rows(rows: int, values: Doubles, index: Doubles, levels: int, ranks: Int32s) -> None:
    """How many thresholds each value is above.

    Each level of the index is its size, padded to a vector, and then every sixteenth number of the
    next level. The last level has the thresholds, and ends in infinity.
    """
    top = Lanes16(index + 8)
    for row in range(rows):
        ranks[row] = count_true(top < values[row])
    for _ in range(levels - 1):
        index = index + 8 + int(index[0])
        for row in range(rows):
            below = FAN * ranks[row]
            ranks[row] = below + count_true(Lanes16(index + 8 + below) < values[row])


def answer_questions(rows: int, ranks: Int32s, count: int, answers: Int64s) -> None:
    """Makes set n the rows whose rank is at least n."""
    for rank in range(count + 1):
        store(answers + rank * SET, Lanes4(0))
    for first in range(0, rows, 32):
        bit = 1 << (first >> 5)
        for byte in range(min(32, rows - first)):
            Int8s(answers + ranks[first + byte] * SET)[byte] |= bit
    above = Lanes4(0)
    for rank in range(count, 0, -1):
        above = above | Lanes4(answers + rank * SET)
        store(answers + rank * SET, above)


def add_small_trees(
    rows: int,
    count: int,
    trees: Int32s,
    splits: Int32s,
    symmetric: int,
    answers: Int64s,
    sets: Int64s,
    labels: Int8s,
    values: Doubles,
    width: int,
    out: Doubles,
    stride: int,
) -> None:
    """Adds trees whose labels fit a byte. A symmetric tree has one node for each bit."""
    for first in range(0, count, GROUP):
        group, size = trees + first * TREE_WORDS, min(GROUP, count - first)
        for member in range(size):
            tree, bits = group + member * TREE_WORDS, Int64s(labels + member * TILE)
            own = splits + tree[FIRST_NODE] * SPLIT_WORDS
            if symmetric:
                for level in range(8):
                    at = own[level * SPLIT_WORDS + ANSWERS_AT] if level < tree[NODE_COUNT] else 0
                    store(bits + level * SET, Lanes4(answers + at))
            else:
                _label_bits(own, tree[SPLIT_COUNT], answers, sets, bits, 8)
        for member in range(size):
            _bits_to_bytes(Int64s(labels + member * TILE))
        if width == 1:
            _add_numbers(rows, size, group, labels, values, out, stride)
        else:
            _add_vectors(rows, size, group, labels, values, width, out, stride)


def add_large_trees(
    rows: int,
    count: int,
    trees: Int32s,
    splits: Int32s,
    answers: Int64s,
    sets: Int64s,
    labels: Int8s,
    exits: Int32s,
    nodes: Int32s,
    ranks: Int32s,
    places: Int32s,
    values: Doubles,
    width: int,
    out: Doubles,
    stride: int,
) -> None:
    for number in range(count):
        tree = trees + number * TREE_WORDS
        own, own_exits = splits + tree[FIRST_NODE] * SPLIT_WORDS, exits + tree[FIRST_LEAF]
        _label_bits(own, tree[SPLIT_COUNT], answers, sets, Int64s(labels), LABEL_BITS)
        for byte in range(LABEL_BITS // 8):
            _bits_to_bytes(Int64s(labels + byte * TILE))
        if tree[SPLIT_COUNT] == tree[NODE_COUNT]:
            for row in range(rows):
                places[row] = ~(tree[FIRST_LEAF] + _label(labels, row))
        else:
            for row in range(rows):
                places[row] = own_exits[_label(labels, row)]
            _walk(rows, places, nodes, ranks, TILE - 1)
        _add_leaves(rows, places, values, width, out, stride)


def walk_trees(
    rows: int,
    count: int,
    trees: Int32s,
    symmetric: int,
    nodes: Int32s,
    ranks: Int32s,
    places: Int32s,
    values: Doubles,
    width: int,
    out: Doubles,
    stride: int,
) -> None:
    """For a handful of rows: takes each through many trees at once."""
    for first in range(0, count, TILE):
        size = min(TILE, count - first)
        for row in range(rows):
            for member in range(size):
                tree = trees + (first + member) * TREE_WORDS
                places[member] = tree[FIRST_NODE]
                if symmetric:
                    places[member] = ~_symmetric_leaf(tree, nodes, ranks + row)
            _walk(size, places, nodes, ranks + row, 0)
            _add_leaves(size, places, values, width, out + row * stride, 0)


def _symmetric_leaf(tree: Int32s, nodes: Int32s, ranks: Int32s) -> int:
    leaf = int(tree[FIRST_LEAF])
    for level in range(tree[NODE_COUNT]):
        node = nodes + (tree[FIRST_NODE] + level) * NODE_WORDS
        leaf += (ranks[node[RANKS_AT]] > node[RANK]) << level
    return leaf


def _label_bits(
    splits: Int32s, count: int, answers: Int64s, sets: Int64s, bits: Int64s, bit_count: int
) -> None:
    """Makes `bits` the rows whose label has bit 0, those whose label has bit 1, and so on."""
    store(sets, Lanes4(-1))
    for number in range(count):
        split = splits + number * SPLIT_WORDS
        own = sets + split[LABEL_AT]
        here = Lanes4(own)
        right = here & Lanes4(answers + split[ANSWERS_AT])
        store(own, here ^ right)
        store(sets + (number + 1) * SET, right)
    # Each round merges the sets in fours, and so finds two bits.
    for bit in range(0, bit_count, 2):
        odd = high = Lanes4(0)
        if count:
            for spare in range(1, 4):
                store(sets + (count + spare) * SET, odd)
            count >>= 2
            for four in range(count + 1):
                own = sets + 4 * four * SET
                second, fourth = Lanes4(own + SET), Lanes4(own + 3 * SET)
                upper = Lanes4(own + 2 * SET) | fourth
                odd, high = odd | (second | fourth), high | upper
                store(sets + four * SET, Lanes4(own) | second | upper)
        store(bits + bit * SET, odd)
        store(bits + (bit + 1) * SET, high)


def _bits_to_bytes(bits: Int64s) -> None:
    """Turns eight sets into a byte for each row, by transposing 8 by 8 blocks of bits."""
    a, e = _swap(Lanes4(bits), Lanes4(bits + 4 * SET), 4, 0x0F0F0F0F0F0F0F0F)
    b, f = _swap(Lanes4(bits + SET), Lanes4(bits + 5 * SET), 4, 0x0F0F0F0F0F0F0F0F)
    c, g = _swap(Lanes4(bits + 2 * SET), Lanes4(bits + 6 * SET), 4, 0x0F0F0F0F0F0F0F0F)
    d, h = _swap(Lanes4(bits + 3 * SET), Lanes4(bits + 7 * SET), 4, 0x0F0F0F0F0F0F0F0F)
    _finish_transposing(bits, a, b, c, d)
    _finish_transposing(bits + 4 * SET, e, f, g, h)


def _finish_transposing(out: Int64s, a: Vector, b: Vector, c: Vector, d: Vector) -> None:
    a, c = _swap(a, c, 2, 0x3333333333333333)
    b, d = _swap(b, d, 2, 0x3333333333333333)
    a, b = _swap(a, b, 1, 0x5555555555555555)
    c, d = _swap(c, d, 1, 0x5555555555555555)
    store(out, a)
    store(out + SET, b)
    store(out + 2 * SET, c)
    store(out + 3 * SET, d)


def _swap(low: Vector, high: Vector, shift: int, mask: int) -> tuple[Vector, Vector]:
    different = ((low >> shift) ^ high) & mask
    return low ^ (different << shift), high ^ different


def _label(labels: Int8s, row: int) -> int:
    return (labels[row] & 255) | (labels[TILE + row] & 255) << 8


def _walk(count: int, places: Int32s, nodes: Int32s, ranks: Int32s, row_mask: int) -> None:
    """Moves each place down to a leaf, all one level at a time, so that their loads overlap."""
    moving, remaining = places + TILE, 0
    for walker in range(count):
        moving[remaining] = walker
        remaining += places[walker] >= 0
    while remaining:
        count, remaining = remaining, 0
        for turn in range(count):
            walker = moving[turn]
            node = nodes + places[walker] * NODE_WORDS
            child = node[LEFT + (ranks[node[RANKS_AT] + (walker & row_mask)] > node[RANK])]
            places[walker], moving[remaining] = child, walker
            remaining += child >= 0


def _add_leaves(
    count: int, places: Int32s, values: Doubles, width: int, out: Doubles, stride: int
) -> None:
    if width == 1:
        for walker in range(count):
            out[walker * stride] += values[~places[walker]]
        return
    for lane in range(0, width, 8):
        for walker in range(count):
            total = out + walker * stride + lane
            store(total, Lanes8(total) + Lanes8(values + ~places[walker] * width + lane))


def _add_numbers(
    rows: int, count: int, trees: Int32s, labels: Int8s, values: Doubles, out: Doubles, stride: int
) -> None:
    for row in range(0, rows, 8):
        total = load_strided(out + row * stride, stride)
        for member in range(count):
            leaves = values + trees[member * TREE_WORDS + FIRST_LEAF]
            total = total + gather(leaves, labels + member * TILE + row)
        store_strided(out + row * stride, stride, total)


def _add_vectors(
    rows: int,
    count: int,
    trees: Int32s,
    labels: Int8s,
    values: Doubles,
    width: int,
    out: Doubles,
    stride: int,
) -> None:
    for lane in range(0, width, 8):
        for row in range(rows):
            total = Lanes8(out + row * stride + lane)
            for member in range(count):
                leaf = trees[member * TREE_WORDS + FIRST_LEAF] + (labels[member * TILE + row] & 255)
                total = total + Lanes8(values + leaf * width + lane)
            store(out + row * stride + lane, total)
