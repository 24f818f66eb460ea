"""The compiled scorer.

A model becomes a program: a list of calls to a fixed set of kernels, run on one tile of rows
after another in a single call that holds no lock. numba compiles the kernels once, in a child
process, to an object file. Scoring only loads that file, and so never pays for importing numba.
"""

from dbautoml.scoring.native.library import compile_in_background, is_compiled, warm_up

__all__ = ["compile_in_background", "is_compiled", "warm_up"]
