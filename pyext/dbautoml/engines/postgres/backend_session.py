"""A session inside a Postgres backend."""

from contextlib import AbstractContextManager

import plpy

from dbautoml import messages
from dbautoml.catalog import details, grants, versions
from dbautoml.engines.postgres import spi, views
from dbautoml.engines.postgres.session import PostgresSession
from dbautoml.errors import SetupError
from dbautoml.quoting import identifier
from dbautoml.session import Outputs, Relation, ServedVersion, Source
from dbautoml.workflows.serving import CACHE, Served

# The first key of our advisory locks: "aml1".
_FIT_SLOTS = 0x616D6C31


class BackendSession(PostgresSession):
    def user(self) -> str | None:
        return identifier(self.query("SELECT current_user")[0][0])

    def check_writable(self) -> None:
        if self.query("SHOW transaction_read_only") == [("on",)]:
            raise SetupError("The transaction is read-only")

    def atomic(self) -> AbstractContextManager[None]:
        subtransaction: AbstractContextManager[None] = plpy.subtransaction()
        return subtransaction

    def take_fit_slot(self, slots: int) -> bool:
        """It is held until the transaction ends, however that happens."""
        sql = "SELECT pg_try_advisory_xact_lock($1::int4, $2::int4)"
        return any(self.catalog(sql, _FIT_SLOTS, slot)[0][0] for slot in range(slots))

    def report(self, message: messages.Message) -> None:
        is_warning = isinstance(message, messages.Notice) and message.warning
        (plpy.warning if is_warning else plpy.notice)(messages.as_line(message))

    def poll(self) -> None:
        spi.poll()

    def users_changed(self, name: str) -> None:
        owners = [str(version.owner) for version in versions.history(self, name)[:1]]
        views.share_tickets(name, owners + grants.grantees(self, name))

    def write_scores(
        self, version: ServedVersion, source: Source, outputs: Outputs, destination: Relation
    ) -> int:
        from dbautoml.engines.postgres import scores

        scorer = CACHE.get(version.ticket, lambda: versions.read_blob(self, version))
        model = Served(version.ticket, scorer, lambda file: details.read_file(self, version, file))
        return scores.write(model, version, source, outputs, destination)

    def live_query(
        self, model: str, version: ServedVersion, source: Source, outputs: Outputs
    ) -> str:
        self._open_tickets(model, version)
        return views.live_query(model, version, source, outputs)

    def live_timeline(
        self, model: str, version: ServedVersion, source: Source, future: Source | None
    ) -> str:
        from dbautoml.engines.postgres import timeline

        self._open_tickets(model, version)
        return timeline.relation(model, version, source, future)

    def _open_tickets(self, model: str, version: ServedVersion) -> None:
        versions.lock(self, version.name)
        versions.find_granted(self, model)  # It may have been dropped before the lock was ours.
        views.open_tickets(version.name)
        self.users_changed(version.name)
