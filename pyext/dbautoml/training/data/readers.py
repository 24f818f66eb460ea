"""A text's reader as a fit holds it: how it was made, and what it says of each row."""

from dataclasses import dataclass
from typing import Any

from dbautoml.options import TextTier
from dbautoml.records import Setting
from dbautoml.scoring.model import Floats, Reader
from dbautoml.text.schedule import Schedule


@dataclass(frozen=True)
class LineRecipe:
    variance: float
    rows: int  # at most so many teach each fold's line


@dataclass(frozen=True)
class ReaderRecipe:
    """What makes the same reader again, with no clock."""

    tier: TextTier
    columns: tuple[int, ...]
    line: LineRecipe | None = None
    encoder: str = ""
    blocks: int = 0
    tokens: int = 0
    embedded: int = 0  # how many rows there was time for
    schedule: Schedule | None = None

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "ReaderRecipe":
        line, schedule = fields["line"], fields["schedule"]
        parts: dict[str, Any] = {
            "columns": tuple(fields["columns"]),
            "line": line and LineRecipe(**line),
            "schedule": schedule and Schedule(**schedule | {"horizons": (*schedule["horizons"],)}),
        }
        return cls(**fields | parts)

    def settings(self) -> dict[str, Setting]:
        shown: dict[str, Setting] = {"variance": self.line.variance} if self.line else {}
        if self.encoder:
            shown |= {"encoder": self.encoder, "blocks": self.blocks, "max_tokens": self.tokens}
        return shown | (self.schedule.settings() if self.schedule else {})


@dataclass(frozen=True, eq=False)
class FittedReader:
    recipe: ReaderRecipe
    reader: Reader
    # For the training rows, by models that did not see them; then for the probe rows.
    outputs: Floats
    # Whether every row has such outputs, so that learners may read them. The validated rows do.
    is_shared: bool
