"""Stores the parts of blobs that versions may share, such as a text encoder, once by their hash."""

import hashlib
from collections import Counter
from collections.abc import Iterator

from dbautoml.session import ServedVersion, Session

_MOST_BYTES = 32 * 2**20


def write(session: Session, version: ServedVersion, blob: bytes) -> bytes:
    """Stores the blob's appendices, and returns the part of it that is the version's alone."""
    from dbautoml.scoring.blob import wire  # A connection that only reads is spared numpy.

    own, *appendices = wire.sections(blob)
    if not appendices:
        return blob
    pieces = [
        appendix[start : start + _MOST_BYTES]
        for appendix in appendices
        for start in range(0, len(appendix), _MOST_BYTES)
    ]
    hashes = [hashlib.sha256(piece).hexdigest() for piece in pieces]
    by_hash = dict(zip(hashes, pieces, strict=True))
    # In one order, so that two transactions cannot each wait for the other.
    for digest, uses in sorted(Counter(hashes).items()):
        session.poll()
        if _count_uses(session, digest, uses) == uses:
            content = bytes(by_hash[digest])
            session.catalog("INSERT INTO automl.stored_pieces VALUES ($1, $2)", digest, content)
    session.catalog(
        "INSERT INTO automl.stored_version_pieces SELECT $1, $2, n, hash "
        "FROM unnest(CAST($3 AS text[])) WITH ORDINALITY AS listed (hash, n)",
        *(version.name, version.version, hashes),
    )
    return bytes(own)


def read(session: Session, version: ServedVersion) -> list[bytes]:
    rows = session.catalog(
        "SELECT position, content FROM automl.stored_version_pieces "
        "JOIN automl.stored_pieces USING (hash) WHERE name = $1 AND version = $2",
        *(version.name, version.version),
    )
    # Sorting in the database would copy every piece.
    return [content for _, content in sorted(rows)]


def delete(session: Session, version: ServedVersion) -> None:
    """Also deletes the pieces that no other version has."""
    for digest, uses in sorted(Counter(_take_hashes(session, version)).items()):
        if not _count_uses(session, digest, -uses):
            for table in ("pieces", "piece_uses"):
                session.catalog(f"DELETE FROM automl.stored_{table} WHERE hash = $1", digest)


def _take_hashes(session: Session, version: ServedVersion) -> Iterator[str]:
    rows = session.catalog(
        "DELETE FROM automl.stored_version_pieces WHERE name = $1 AND version = $2 RETURNING hash",
        *(version.name, version.version),
    )
    return (digest for (digest,) in rows)


def _count_uses(session: Session, digest: str, more: int) -> int:
    ((uses,),) = session.catalog(
        "INSERT INTO automl.stored_piece_uses AS u VALUES ($1, $2) "
        "ON CONFLICT (hash) DO UPDATE SET uses = u.uses + excluded.uses RETURNING uses",
        *(digest, more),
    )
    return int(uses)
