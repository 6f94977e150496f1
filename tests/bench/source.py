"""The schema that W7 to W9 mirror: TPC-H with its keys, and many small tables."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import Measured, run
from rig import Rig, digest_sql, peer, program

KEYS = {
    "region": "r_regionkey",
    "nation": "n_nationkey",
    "supplier": "s_suppkey",
    "customer": "c_custkey",
    "part": "p_partkey",
    "partsupp": "ps_partkey, ps_suppkey",
    "orders": "o_orderkey",
    "lineitem": "l_orderkey, l_linenumber",
}
SMALL = [f"small_{number:03}" for number in range(200)]


@dataclass
class Database:
    rig: Rig
    dsn: str

    def psql(self, *statements: str) -> str:
        return run(self.rig.psql_command(self.dsn, *statements)).output

    def extension(self, file: str | Path, sql: str) -> Measured:
        return peer("duckdb", "plain_sql.py", file, sql, self.dsn)

    def count(self, table: str) -> int:
        return int(self.psql(f"SELECT count(*) FROM {table}"))

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """The names of each table's columns."""
        found = self.psql(
            """SELECT table_name, string_agg(column_name, ' ' ORDER BY ordinal_position)
            FROM information_schema.columns WHERE table_schema = 'public'
            GROUP BY 1 ORDER BY 1"""
        )
        rows = (line.split("|") for line in found.splitlines())
        return {table: names.split() for table, names in rows}

    def digest(self) -> str:
        """A line for each table, with its name and its digest."""
        return self.psql(*self.digest_queries("public", postgres=True))

    def digest_of_copy(self, query: Callable[[str], str], schema: str = "main") -> str:
        """The same lines for a copy in DuckDB, on which `query` runs SQL."""
        lines = " UNION ALL ".join(self.digest_queries(schema))
        joined = query(f"SELECT string_agg(line, ';' ORDER BY line) FROM ({lines})")
        return joined.replace(";", "\n")

    def digest_queries(self, schema: str, postgres: bool = False) -> Iterator[str]:
        for table, columns in self.columns.items():
            digest = digest_sql(f"{schema}.{table}", ", ".join(columns), postgres)
            yield f"SELECT '{table} ' || ({digest}) AS line"


def small_table(name: str) -> str:
    return f"""CREATE TABLE {name} (id bigint PRIMARY KEY, name text NOT NULL,
            kind integer, amount numeric(12, 2), created_at timestamp);
        INSERT INTO {name} SELECT id, md5('{name}' || id), nullif(id % 7, 0), id * 1.25,
            TIMESTAMP '2024-01-01' + id * INTERVAL '1 minute'
        FROM generate_series(1, 1000) id"""


def fill(database: Database) -> None:
    rig = database.rig
    with TemporaryDirectory(dir=rig.folder) as folder:
        generator = program("duckdb", "tpchgen-cli")
        run([generator, "parquet", f"-s{rig.scale}"], Path(folder))
        for table, key in KEYS.items():
            load = f"CREATE TABLE pg.{table} AS FROM '{folder}/{table}.parquet'"
            # The rows lie in the order of their keys, as an application leaves them.
            database.extension(":memory:", f"{load} ORDER BY {key}")
            database.psql(f"ALTER TABLE {table} ADD PRIMARY KEY ({key})")
    database.psql(*map(small_table, SMALL), "VACUUM (FREEZE, ANALYZE)")


@contextmanager
def fresh_source(rig: Rig) -> Iterator[Database]:
    """A copy of the untouched data, so that every measurement starts from the same."""
    server = Database(rig, f"{rig.logical_server}/postgres")
    source = Database(rig, f"{rig.logical_server}/source")
    # Dropping a database also drops the slots that an interrupted run left in it.
    drop = "DROP DATABASE IF EXISTS source WITH (FORCE)"
    server.psql(drop)
    if not server.psql("SELECT 1 FROM pg_database WHERE datname = 'untouched'"):
        server.psql("CREATE DATABASE source")
        fill(source)
        server.psql("ALTER DATABASE source RENAME TO untouched")
    server.psql("CREATE DATABASE source TEMPLATE untouched STRATEGY FILE_COPY")
    yield source
    server.psql(drop)
