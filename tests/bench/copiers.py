"""Alluvia and its peers, as each copies a whole schema into a DuckDB file."""

import sys
from pathlib import Path

from measure import Entrant, Measured, run
from rig import duckdb, fresh, peer
from source import Database


class Mirror:
    """A file that `alluvia copy` fills."""

    def __init__(self, source: Database, folder: str, sync: str) -> None:
        self.source, self.sync = source, sync
        # The project only serves to query the file, which the peers' DuckDB may not read.
        self.project = source.rig.project(folder, {})
        self.file = self.project.folder / "warehouse.duckdb"

    def alluvia(self, command: str, *options: str) -> Measured:
        url = self.source.dsn.replace("postgresql:", "postgres:")
        binary, outside = self.project.binary, self.source.rig.folder
        return run([binary, command, url, self.file, *options], outside)

    def copy(self) -> Measured:
        return self.alluvia("copy", "--sync", self.sync)

    def digest(self) -> str:
        return self.source.digest_of_copy(self.project.query)

    def slot(self) -> str:
        """The name of the slot. A source has one log mirror at a time."""
        slots = self.source.psql(
            """SELECT slot_name FROM pg_replication_slots
            WHERE database = current_database() AND starts_with(slot_name, 'alluvia_')"""
        ).split()
        if len(slots) != 1:
            sys.exit(f"expected one slot of Alluvia's, found {slots}")
        return slots[0]

    def drop_slot(self) -> None:
        if self.sync == "log" and self.file.exists():
            self.alluvia("drop")

    def forget(self) -> None:
        self.drop_slot()
        self.project.forget()

    def from_nothing(self, name: str) -> Entrant:
        return Entrant(name, self.copy, self.digest, self.forget)

    def again(self) -> Entrant:
        return Entrant(f"Alluvia, {self.sync}", self.copy, self.digest)


def digest_of_file(source: Database, file: Path, schema: str = "main") -> str:
    return source.digest_of_copy(lambda sql: duckdb(file, sql).output, schema)


def extension(source: Database, file: Path) -> Entrant:
    """Makes each table by `CREATE TABLE AS`, and so with no key.

    In version 1.5.5, `COPY FROM DATABASE` fails on any table that has a primary key,
    with "Cannot bind index".
    """
    sql = ";".join(f"CREATE TABLE {t} AS FROM pg.{t}" for t in source.columns)
    return Entrant(
        "the extension, with no keys",
        lambda: source.extension(file, sql),
        lambda: digest_of_file(source, file),
        lambda: file.unlink(missing_ok=True),
    )


def dlt(source: Database, folder: Path) -> Entrant:
    """Each of its runs replaces all tables."""
    fresh(folder, {})
    return Entrant(
        "dlt",
        lambda: peer("dlt", "with_dlt_schema.py", folder, source.dsn),
        lambda: digest_of_file(source, folder / "dlt.duckdb", "loaded"),
        once=True,
    )
