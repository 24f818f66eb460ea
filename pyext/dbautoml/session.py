"""What an engine offers to a workflow. Everything above this is the same on both engines."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

from dbautoml.errors import UnknownColumn, nearest

if TYPE_CHECKING:
    import pyarrow as pa

    from dbautoml.manifest import Manifest
    from dbautoml.messages import Message

Dialect = Literal["duckdb", "postgres"]
Row = tuple[Any, ...]
# What a type is to us, whatever the engine calls it. A model can use all but "other".
Family = Literal[
    "boolean", "integer", "real", "number", "money", "text",
    "date", "timestamp", "timestamptz", "time", "interval", "other",
]  # fmt: skip

# These mark what we created, and so may replace. A comment lives and dies with its table or view.
SCORED_TABLE_COMMENT = "Written by automl_score, which may replace its rows."
VIEW_COMMENT = "Made by automl_create_view, which may replace it."
SQL_FUNCTION_PREFIX = "automl_sql_"


@dataclass(frozen=True)
class SourceColumn:
    name: str
    type: str  # as the engine spells it
    family: Family


@dataclass(frozen=True)
class Source:
    """A table, view, frame or file, as the caller's own SELECT would find it."""

    name: str  # unqualified: the default name of a model fitted on it
    identity: str  # the same for every spelling of one source
    sql: str  # safe to write after FROM
    columns: tuple[SourceColumn, ...]
    # A name that means it in any session. None for what is temporary.
    lasting_sql: str | None = None

    def column(self, name: str) -> SourceColumn:
        """The column spelled exactly so, or else the only one that differs in case alone."""
        matches = [column for column in self.columns if column.name == name] or [
            column for column in self.columns if column.name.casefold() == name.casefold()
        ]
        if len(matches) != 1:
            hint = nearest(name, (column.name for column in self.columns))
            raise UnknownColumn(f'No such column in "{self.name}": "{name}"', hint)
        return matches[0]


@dataclass(frozen=True)
class Scan:
    """Which of a source's values to read."""

    columns: Sequence[SourceColumn]
    # Also read this column as the engine casts it to text, as each batch's last column.
    # One of the family "other", such as a list, is read as JSON, there and among `columns`.
    labels: SourceColumn | None = None
    # Each row is kept with this chance. The same seed keeps the same rows.
    share: float = 1.0
    seed: int = 0


@dataclass(frozen=True)
class Relation:
    """Where a table or view is, or would be created."""

    sql: str  # safe to write in a statement
    schema_sql: str
    identity: str  # comparable with a source's
    kind: Literal["table", "view", "other"] | None  # None where nothing has the name yet
    comment: str | None


@dataclass(frozen=True)
class ServedVersion:
    """What an engine needs in order to score with one version."""

    name: str
    version: int
    # Random, and never shown in the catalog's views: the key of the model in every cache.
    ticket: str
    prediction_type: str

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


@dataclass(frozen=True)
class Extra:
    """A further column, from any declared row function."""

    name: str
    function: str
    arguments: tuple[str, ...] = ()  # as SQL, one for each parameter after the row


@dataclass(frozen=True)
class Outputs:
    """The columns to add to a source's, by their final names. A regressor has no probability."""

    prediction: str
    probability: str | None
    model_version: str
    extras: tuple[Extra, ...] = ()


class Catalog(Protocol):
    """Access to the tables in `automl`. Statements take their parameters as $1, $2 and so on."""

    dialect: Dialect

    def catalog(self, sql: str, *parameters: object) -> list[Row]:
        """Runs a statement on those tables, with full rights. Check the caller's first."""

    def atomic(self) -> AbstractContextManager[None]:
        """The writes made inside happen together or not at all."""


class Background(Protocol):
    """The job that a call is made for."""

    # By the job's earlier attempts.
    spent_seconds: float

    def checkpoints(self) -> list[bytes]:
        """What earlier attempts saved, in order."""

    def save_checkpoint(self, content: bytes) -> None: ...

    def start_afresh(self) -> None:
        """Forgets what earlier attempts saved and spent."""

    def on_cancel(self, conclude: Callable[[], None]) -> None:
        """From now on, `Session.poll` answers a cancel by calling this, and does not raise."""

    def was_cancelled(self) -> bool:
        """The last word: a cancel that comes later is too late. Ask inside `atomic`."""


class Session(Catalog, Protocol):
    """One call of a SQL function, with the caller's rights, transaction and search path."""

    job: Background | None
    # Whether the database can run our functions, and so have live views.
    has_python: bool
    # The interpreter for child processes.
    python: str
    # When the call began, by `time.monotonic`.
    started: float

    def query(self, sql: str, *parameters: object) -> list[Row]:
        """Runs a statement as the caller."""

    def user(self) -> str | None:
        """The caller's role, where the engine has roles."""

    def owns(self, owner: str | None) -> bool:
        """Whether the caller has the rights of this role."""

    def check_writable(self) -> None:
        """Raises where nothing can be saved, so that long work is not done in vain."""

    def is_administrator(self) -> bool: ...

    def take_fit_slot(self, slots: int) -> bool:
        """Whether one of so many places for a fit inside a shared server is now this caller's."""

    def job_settings(self) -> str:
        """JSON of the caller's settings that a job needs in order to read the same rows."""

    def dispatch(self, job: int) -> None:
        """Hears, inside `atomic`, that a job has been queued."""

    def can_wait(self) -> bool:
        """Whether the caller's transaction lets a job run, and would see it end."""

    def report(self, message: Message) -> None: ...

    def poll(self) -> None:
        """Raises if the caller has cancelled the statement. Call it often in long work."""

    def resolve(self, name: str) -> Source: ...

    def count(self, source: Source, deadline: float) -> int:
        """The source's rows, or an estimate where counting them would outlast the deadline."""

    def batches(self, source: Source, scan: Scan) -> Generator[pa.RecordBatch]:
        """Streams rows in bounded memory. Run no `query` or `catalog` until it ends or is closed.

        Columns have their natural Arrow types. Those of the family "other" are binary and empty.
        """

    def prediction_type(self, manifest: Manifest) -> str:
        """The SQL type of this model's predictions on this engine, safe to splice."""

    def changed(self, name: str, added: Sequence[str] = (), dropped: Sequence[str] = ()) -> None:
        """Hears, inside `atomic`, that a model has changed, with the tickets that came and went."""

    def users_changed(self, name: str) -> None:
        """Hears, inside `atomic`, that a model has gained or lost a grant, or is gone."""

    def locate(self, name: str) -> Relation:
        """What CREATE TABLE or CREATE VIEW would take this name to mean."""

    def view_definitions(self, name: str, owner: str | None) -> list[tuple[str, str]]:
        """The name and SQL of every view that may score, and whose owner may use this model."""

    def write_scores(
        self, version: ServedVersion, source: Source, outputs: Outputs, destination: Relation
    ) -> int:
        """Makes the destination hold the source's rows with their predictions, and counts them."""

    def name_in_view(self, source: Source, view: Relation) -> str | None:
        """How this view must name the source; None for a temporary one."""

    def write_view(self, destination: Relation, query: str, setup: Sequence[str] = ()) -> None:
        """Creates or replaces a view, after what `setup` creates for it, and marks it as ours."""

    def live_timeline(
        self, model: str, version: ServedVersion, source: Source, future: Source | None
    ) -> str:
        """What follows FROM in a view of `automl_timeline`. It needs only the sources' columns."""

    def live_query(
        self, model: str, version: ServedVersion, source: Source, outputs: Outputs
    ) -> str:
        """A view's SELECT, which scores with whichever version `model` means when it is read."""
