"""The functions that numba compiles. Those with public names can be steps of a program.

A kernel that names `start` or `rows` first gets the tile's first row and its number of rows.
Kernels may compute rubbish in the rows and lanes that pad a tile, which nothing reads. They add
up each row's terms in one fixed order, so that no answer depends on the rest of its batch.
"""

from dbautoml.scoring.native.kernels import (
    arranging,
    dense,
    features,
    inputs,
    outputs,
    sparse,
    terms,
    tiles,
    trees,
)

MODULES = (arranging, dense, features, inputs, outputs, sparse, terms, tiles, trees)
