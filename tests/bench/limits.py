"""The least that the engines need to hand over rows or changes, and to store them."""

import os
from collections.abc import Callable, Iterable
from itertools import pairwise

from measure import Command, Entrant, Measured, run, run_together
from rig import Project
from source import KEYS, Database

CORES = os.cpu_count() or 1
# A table with fewer pages than this is read by one connection.
LARGE = 1000


class ScanLimit:
    """Binary `COPY` on a connection for each core, which share the tables by pages."""

    def __init__(self, source: Database) -> None:
        self.source = source
        self.pages: dict[str, int] = {}
        self.horizon = ""

    def mark(self) -> None:
        """Notes that only what is written from now on is new."""
        self.horizon = self.source.psql(
            "SELECT pg_snapshot_xmin(pg_current_snapshot())"
        )

    def count_pages(self) -> None:
        found = self.source.psql(
            """SELECT relname, relpages FROM pg_class
            WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'"""
        )
        rows = (line.split("|") for line in found.splitlines())
        self.pages = {table: int(pages) for table, pages in rows}

    def parts(self, table: str) -> list[str]:
        """Conditions that divide the table's rows among the connections."""
        if (pages := self.pages[table]) < LARGE:
            return ["true"]
        bounds = [pages * core // CORES for core in range(CORES)] + [2**32 - 1]
        return [f"ctid >= '({a},0)' AND ctid < '({b},0)'" for a, b in pairwise(bounds)]

    def select(self, table: str, columns: str, where: str = "true") -> list[str]:
        return [
            f"SELECT {columns} FROM {table} WHERE {part} AND {where}"
            for part in self.parts(table)
        ]

    def new_rows(self, table: str) -> list[str]:
        # The subquery is computed once, and `age` is cheaper than a cast through text.
        since = f"age(xmin) <= (SELECT age('{self.horizon}'::xid))"
        return self.select(table, "*", since)

    def copies(self, queries: Iterable[str]) -> list[Command]:
        copies = [f"COPY ({query}) TO STDOUT (FORMAT binary)" for query in queries]
        psql, dsn = self.source.rig.psql_command, self.source.dsn
        shares = [copies[core::CORES] for core in range(min(CORES, len(copies)))]
        return [[*psql(dsn, *share), "-o", os.devnull] for share in shares]

    def entrant(
        self, name: str, tables: Iterable[str], queries: Callable[[str], list[str]]
    ) -> Entrant:
        def stream() -> Measured:
            return run_together(self.copies(q for t in tables for q in queries(t)))

        return Entrant(name, stream, None, self.count_pages)

    def of_all_rows(self, tables: Iterable[str], loaded: Project) -> Entrant:
        """Postgres sends the tables nowhere, while DuckDB copies them from `loaded`."""
        file = loaded.folder / "limit.duckdb"
        sql = f"SET preserve_insertion_order = false; ATTACH '{file}' AS new;"
        sql += ";".join(f"CREATE TABLE new.{name} AS FROM {name}" for name in tables)
        storing: Command = [loaded.binary, "query", "-p", loaded.folder, sql]

        def prepare() -> None:
            self.count_pages()
            file.unlink(missing_ok=True)

        def both() -> Measured:
            queries = (query for table in tables for query in self.select(table, "*"))
            return run_together([*self.copies(queries), storing])

        return Entrant("limit: both engines alone", both, None, prepare)

    def of_changes(self, tables: Iterable[str]) -> Entrant:
        """Reads the new rows of the changed tables, and their keys to find deletes."""
        return self.entrant(
            "limit: xmin scan and keys",
            tables,
            lambda table: self.new_rows(table) + self.select(table, KEYS[table]),
        )

    def of_none(self) -> Entrant:
        """Finds that no table has a new row."""
        return self.entrant("limit: xmin scan", self.source.columns, self.new_rows)


class LogLimit:
    """`pg_recvlogical`, on a slot and a publication of its own.

    Make it before the mirror's first copy, since a slot can only use a publication that
    is older than the changes that it reads.
    """

    def __init__(self, source: Database) -> None:
        self.source, self.end = source, ""
        source.psql("CREATE PUBLICATION bench FOR ALL TABLES")

    def mark(self, slot: str) -> None:
        """Starts from the very point at which this other slot stands."""
        self.source.psql(
            """SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
            WHERE slot_name = 'bench'""",
            f"SELECT pg_copy_logical_replication_slot('{slot}', 'bench')",
        )

    def find_end(self) -> None:
        self.end = self.source.psql("SELECT pg_current_wal_flush_lsn()")

    def stream(self) -> Measured:
        return run(
            [
                self.source.rig.postgres_programs / "pg_recvlogical",
                f"--dbname={self.source.dsn}",
                "--slot=bench",
                "--start",
                "--no-loop",
                f"--endpos={self.end}",
                "--option=proto_version=1",
                "--option=publication_names=bench",
                f"--file={os.devnull}",
            ]
        )

    def entrant(self) -> Entrant:
        return Entrant("limit: pg_recvlogical", self.stream, None, self.find_end)
