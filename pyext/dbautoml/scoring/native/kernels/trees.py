"""Trees, on features binned to one byte a row.

A plane holds, for each row, how many of up to 255 thresholds its value is above. With a handful
of rows, each tree is walked. With more, every node is put to all the rows at once: each row
carries a one-byte label, a left branch keeps its parent's label, and the right branch of a tree's
nth node has the label n. That needs no memory but the planes, and no jump that could be
mispredicted. Rows that pass a tree's first 255 nodes walk the rest of the way.
"""

from dbautoml.scoring.native.kernels.inputs import GOLDEN
from dbautoml.scoring.native.kernels.tiles import TILE
from dbautoml.scoring.native.primitives import (
    Doubles,
    Int8s,
    Int32s,
    Int64s,
    Lanes8,
    Lanes16,
    Lanes64,
    Lanes256,
    Vector,
    count_true,
    equal,
    gather,
    load,
    load_strided,
    store,
    store_strided,
    where,
)

BYTE_LIMIT = 255  # thresholds in a plane, and nodes that labels can tell apart
BIAS = 128  # Processors compare bytes as signed numbers.
PLANE = TILE + 64
GROUP = 16  # trees whose leaves are added together

# A node's words. The second holds two bytes: the threshold's bin and the node's label.
PLANE_AT, BIN_AND_LABEL, LEFT, RIGHT, NODE_WORDS = range(5)
_BIN, _LABEL = 4, 5
# A tree's words.
FIRST_NODE, NODE_COUNT, FIRST_LEAF, TREE_WORDS = range(4)


def number_questions(
    count: int,
    feature: Int32s,
    threshold: Int64s,
    table: Int32s,
    mask: int,
    numbers: Int32s,
    found: Int64s,
) -> None:
    """Numbers the distinct questions. `found` gets their count, then each one's two words."""
    for node in range(count):
        asked, bits = feature[node], threshold[node]
        position = ((bits ^ bits >> 32) + asked) * GOLDEN >> 32 & mask
        number = int(table[position])
        while number and (found[2 * number] != asked or found[2 * number + 1] != bits):
            position = position + 1 & mask
            number = table[position]
        if not number:
            found[0] += 1
            number = table[position] = found[0]
            found[2 * number], found[2 * number + 1] = asked, bits
        numbers[node] = number - 1


def arrange_trees(
    count: int,
    trees: Int32s,
    question: Int32s,
    tests: Int32s,
    left: Int32s,
    right: Int32s,
    queue: Int32s,
    nodes: Int32s,
    exits: Int32s,
    old_leaves: Int32s,
) -> None:
    """Lays out each tree's nodes breadth first, and its leaves in the order of their labels.

    `exits` gets, for each label, the node or leaf where a row stands after the first 255 nodes.
    """
    for number in range(count):
        tree = trees + number * TREE_WORDS
        first, first_leaf = tree[FIRST_NODE], tree[FIRST_LEAF]
        queue[0], queue[1] = first, 0
        queued = 1
        for rank in range(tree[NODE_COUNT]):
            old, label = queue[2 * rank], int(queue[2 * rank + 1])
            node, test = nodes + (first + rank) * NODE_WORDS, tests + 2 * question[old]
            node[PLANE_AT] = test[0]
            Int8s(node)[_BIN], Int8s(node)[_LABEL] = test[1], label
            for side in range(2):
                child = right[old] if side else left[old]
                label = rank + 1 if side else label
                if child < 0:
                    old_leaves[first_leaf + label] = ~child
                    node[LEFT + side] = ~(first_leaf + label)
                else:
                    queue[2 * queued], queue[2 * queued + 1] = child, label
                    node[LEFT + side] = first + queued
                    queued += 1
                if rank < BYTE_LIMIT:
                    exits[first_leaf + label] = node[LEFT + side]


def fill_plane(rows: int, values: Doubles, edges: Doubles, count: int, plane: Int8s) -> None:
    """`edges` holds 256 thresholds, padded with infinity, and then every sixteenth again."""
    if count <= 16:
        few = Lanes16(edges)
        for row in range(rows):
            plane[row] = count_true(few < values[row]) - BIAS
        return
    pivots = Lanes16(edges + 256)
    for row in range(rows):
        plane[row] = 16 * count_true(pivots < values[row])
    for row in range(rows):
        below = plane[row] & 255
        plane[row] = below + count_true(Lanes16(edges + below) < values[row]) - BIAS


def add_trees(
    rows: int,
    count: int,
    trees: Int32s,
    nodes: Int32s,
    symmetric: int,
    planes: Int8s,
    values: Doubles,
    width: int,
    labels: Int8s,
    out: Doubles,
    stride: int,
) -> None:
    """Adds trees of at most 255 nodes. A symmetric tree has one node for each level."""
    for first in range(0, count, GROUP):
        group, size = trees + first * TREE_WORDS, min(GROUP, count - first)
        for member in range(size):
            tree = group + member * TREE_WORDS
            _label_rows(rows, tree, nodes, symmetric, planes, labels + member * TILE)
        if width == 1:
            _add_numbers(rows, size, group, labels, values, out, stride)
        else:
            _add_vectors(rows, size, group, labels, values, width, out, stride)


def add_deep_trees(
    rows: int,
    count: int,
    trees: Int32s,
    nodes: Int32s,
    exits: Int32s,
    planes: Int8s,
    values: Doubles,
    width: int,
    places: Int32s,
    out: Doubles,
    stride: int,
) -> None:
    labels = Int8s(places + TILE)
    for number in range(count):
        tree = trees + number * TREE_WORDS
        _label_rows(rows, tree, nodes, 0, planes, labels)
        own_exits = exits + tree[FIRST_LEAF]
        for row in range(rows):
            places[row] = own_exits[labels[row] & 255]
        _walk(rows, places, nodes, planes, TILE - 1)
        _add_leaves(rows, places, values, width, out, stride)


def walk_trees(
    rows: int,
    count: int,
    trees: Int32s,
    nodes: Int32s,
    planes: Int8s,
    values: Doubles,
    width: int,
    places: Int32s,
    out: Doubles,
    stride: int,
) -> None:
    """For a handful of rows: takes each through many trees at once."""
    for first in range(0, count, TILE):
        size = min(TILE, count - first)
        for row in range(rows):
            for member in range(size):
                places[member] = trees[(first + member) * TREE_WORDS + FIRST_NODE]
            _walk(size, places, nodes, planes + row, 0)
            _add_leaves(size, places, values, width, out + row * stride, 0)


def _label_rows(
    rows: int, tree: Int32s, nodes: Int32s, symmetric: int, planes: Int8s, labels: Int8s
) -> None:
    own, count = nodes + tree[FIRST_NODE] * NODE_WORDS, min(tree[NODE_COUNT], BYTE_LIMIT)
    if rows > 128:
        store(labels, _labels(Lanes256(0), own, count, symmetric, planes))
        return
    for row in range(0, rows, 64):
        store(labels + row, _labels(Lanes64(0), own, count, symmetric, planes + row))


def _labels(labels: Vector, node: Int32s, count: int, symmetric: int, planes: Int8s) -> Vector:
    if symmetric:
        for _ in range(count):
            labels = labels + labels
            above = load(planes + node[PLANE_AT], labels) > Int8s(node)[_BIN]
            labels = where(above, labels + 1, labels)
            node = node + NODE_WORDS
        return labels
    new_label = labels
    for _ in range(count):
        new_label = new_label + 1
        above = load(planes + node[PLANE_AT], labels) > Int8s(node)[_BIN]
        labels = where(above & equal(labels, Int8s(node)[_LABEL]), new_label, labels)
        node = node + NODE_WORDS
    return labels


def _walk(count: int, places: Int32s, nodes: Int32s, planes: Int8s, row_mask: int) -> None:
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
            child = node[LEFT + (planes[node[PLANE_AT] + (walker & row_mask)] > Int8s(node)[_BIN])]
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
