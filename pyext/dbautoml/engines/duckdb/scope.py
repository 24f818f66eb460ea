"""Lets a statement that we run for the caller see the caller's Python variables, and none of ours.

DuckDB takes an unknown table name for a data frame in the calling Python frame.
"""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

_T = TypeVar("_T")
_CALL = compile("_automl_call()", "<dbautoml>", "eval")


@dataclass(frozen=True)
class Scope:
    globals: dict[str, Any] = field(default_factory=dict)
    locals: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of_caller(cls) -> "Scope":
        """That of whoever called the function that calls this."""
        frame = sys._getframe(2)
        return cls(frame.f_globals, frame.f_locals)

    def run(self, method: Callable[..., _T], *arguments: object, **options: object) -> _T:
        variables = {**self.locals, "_automl_call": partial(method, *arguments, **options)}
        result: _T = eval(_CALL, self.globals, variables)
        return result
