"""Lays trees out for scoring, once, when a model is loaded."""

from dbautoml.scoring.native.kernels.inputs import GOLDEN
from dbautoml.scoring.native.kernels.trees import (
    ANSWERS_AT,
    FIRST_LEAF,
    FIRST_NODE,
    LABEL_AT,
    LEFT,
    NODE_COUNT,
    NODE_WORDS,
    RANK,
    RANKS_AT,
    SET,
    SPLIT_COUNT,
    SPLIT_WORDS,
    TREE_WORDS,
)
from dbautoml.scoring.native.primitives import Int32s, Int64s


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
    places: Int32s,
    left: Int32s,
    right: Int32s,
    queue: Int32s,
    nodes: Int32s,
    splits: Int32s,
    exits: Int32s,
    old_leaves: Int32s,
) -> None:
    """Puts each tree's nodes in breadth-first order, and its leaves in the order of their labels.

    `places` has each question's ranks, rank and answers. `exits` gets, for each label, the node or
    leaf where its rows stand once the splits are done.
    """
    for number in range(count):
        tree = trees + number * TREE_WORDS
        first, first_leaf = tree[FIRST_NODE], tree[FIRST_LEAF]
        queue[0], queue[1] = first, 0
        queued = 1
        for turn in range(tree[NODE_COUNT]):
            old, label = queue[2 * turn], int(queue[2 * turn + 1])
            node, split = nodes + (first + turn) * NODE_WORDS, splits + (first + turn) * SPLIT_WORDS
            asked = places + 3 * question[old]
            node[RANKS_AT], node[RANK] = asked[0], asked[1]
            split[ANSWERS_AT], split[LABEL_AT] = asked[2], label * SET
            for side in range(2):
                child = right[old] if side else left[old]
                label = turn + 1 if side else label
                if child < 0:
                    old_leaves[first_leaf + label] = ~child
                    node[LEFT + side] = ~(first_leaf + label)
                else:
                    queue[2 * queued], queue[2 * queued + 1] = child, label
                    node[LEFT + side] = first + queued
                    queued += 1
                if turn < tree[SPLIT_COUNT]:
                    exits[first_leaf + label] = node[LEFT + side]
