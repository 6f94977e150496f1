"""The programs, the server and the data that the measurements share."""

import csv
import glob
import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from measure import Measured, run

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))

PACKAGES = {
    "duckdb": "duckdb==1.5.5 duckdb-extension-postgres-scanner==1.5.5 tpchgen-cli==4.0.0",
    "dlt": "dlt[duckdb,postgres,sql-database,parquet]==1.31.* duckdb==1.5.5"
    " connectorx sqlalchemy psycopg[binary]",
    "dbt": "dbt-core==1.10.* dbt-duckdb==1.10.* dbt-postgres==1.9.* duckdb==1.5.5",
    "google": "google-cloud-bigquery[bqstorage] duckdb==1.5.5",
}

LINEITEM = (
    "l_orderkey l_partkey l_suppkey l_linenumber l_quantity l_extendedprice l_discount"
    " l_tax l_returnflag l_linestatus l_shipdate l_commitdate l_receiptdate"
    " l_shipinstruct l_shipmode l_comment"
).replace(" ", ", ")


def digest_sql(table: str, columns: str, postgres: bool = False) -> str:
    """The count of rows and a sum of their hashes, alike on DuckDB and Postgres."""
    digits = f"substr(md5(concat_ws('|', {columns})), 1, 15)"
    number = f"('x' || {digits})::bit(60)" if postgres else f"('0x' || {digits})"
    return f"SELECT concat(count(*), ' ', sum({number}::bigint)) FROM {table}"


def program(venv: str, name: str = "python") -> Path:
    """A program of a peer's own environment, which is installed on first use."""
    packages = PACKAGES[venv]
    folder = TARGET / "peers" / hashlib.sha256(packages.encode()).hexdigest()[:12]
    if not (folder / "installed").exists():
        run([sys.executable, "-m", "venv", "--clear", folder])
        run([folder / "bin/pip", "install", *packages.split()])
        (folder / "installed").touch()
    return folder / "bin" / name


def peer(venv: str, script: str, *arguments: str | Path) -> Measured:
    return run([program(venv), "-B", HERE / "peers" / script, *arguments])


def duckdb(file: str | Path, sql: str) -> Measured:
    """SQL through DuckDB's own Python package."""
    return peer("duckdb", "plain_sql.py", file, sql)


def fresh(folder: Path, files: dict[str, str]) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


@dataclass
class Project:
    folder: Path
    binary: Path = TARGET / "release/alluvia"

    def alluvia(self, *arguments: str) -> Measured:
        return run([self.binary, *arguments], self.folder)

    def run(self) -> Measured:
        return self.alluvia("run")

    def query(self, sql: str, connector: str = "duckdb") -> str:
        found = self.alluvia("query", "-c", connector, "--format", "csv", sql).output
        return "".join(row[0] for row in csv.reader(found.splitlines()[1:]))

    def forget(self) -> None:
        (self.folder / "warehouse.duckdb").unlink(missing_ok=True)


@dataclass
class Rig:
    folder: Path
    scale: float
    rounds: int
    alone: bool
    # Whether W7 and W8 leave out dlt, which takes most of their time.
    quick: bool
    # The kinds of sync that W7 and W8 measure.
    syncs: list[str]
    # The engines on which W10 and W12 are measured.
    engines: list[str]
    # The binary of another build, which takes turns with this one in W1 and W5.
    against: Path | None
    stack: ExitStack

    def project(
        self, name: str, models: dict[str, object], **connectors: object
    ) -> Project:
        duck = {"driver": "duckdb", "auto_install_extensions": False}
        files = {f"models/{n}.yaml": json.dumps(keys) for n, keys in models.items()}
        settings = {"connectors": {"duckdb": duck} | connectors}
        files["alluvia.yaml"] = json.dumps(settings)
        return Project(fresh(self.folder / name, files))

    @cached_property
    def parquet(self) -> Path:
        file = self.folder / "lineitem.parquet"
        if not file.exists():
            options = ["parquet", "--tables=lineitem", f"-s{self.scale}"]
            run([program("duckdb", "tpchgen-cli"), *options], self.folder)
        return file

    @cached_property
    def lineitem_digest(self) -> str:
        return duckdb(":memory:", digest_sql(f"'{self.parquet}'", LINEITEM)).output

    @cached_property
    def postgres_programs(self) -> Path:
        found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/*"))
        return Path(found).resolve().parent

    def start_postgres(self, folder: str, wal_level: str) -> str:
        """Gives the URL of a server, with no database. It is as durable as it comes."""
        home, user = self.folder / folder, "nobody" if os.getuid() == 0 else None

        def server(name: str, *arguments: str) -> None:
            command = [str(self.postgres_programs / name), "-D", str(home), *arguments]
            quiet = subprocess.DEVNULL
            subprocess.run(command, user=user, cwd=home, stdout=quiet, check=True)

        if not home.exists():
            home.mkdir(mode=0o700)
            shutil.chown(home, user or os.getuid())
            server("initdb", "-U", "bench", "-A", "trust", "-E", "UTF8", "--no-locale")
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        settings = f"-h 127.0.0.1 -p {port} -k '' -c shared_buffers=2GB"
        settings += f" -c max_wal_size=8GB -c autovacuum=off -c wal_level={wal_level}"
        server("pg_ctl", "start", "-l", str(home / "log"), "-o", settings)
        self.stack.callback(server, "pg_ctl", "stop", "-m", "fast")
        return f"postgresql://bench@127.0.0.1:{port}"

    @cached_property
    def dsn(self) -> str:
        return self.start_postgres("postgres", "replica") + "/postgres"

    @cached_property
    def logical_server(self) -> str:
        """Mirrors have a server of their own, since a logical log slows other loads."""
        return self.start_postgres("postgres-logical", "logical")

    @property
    def postgres(self) -> dict[str, str]:
        return {"driver": "postgres", "dsn": self.dsn}

    def psql_command(self, dsn: str, *statements: str) -> list[str | Path]:
        flags = [flag for sql in statements for flag in ("-c", sql)]
        psql = self.postgres_programs / "psql"
        return [psql, dsn, "-XqAt", "-vON_ERROR_STOP=1", *flags]

    def psql(self, *statements: str) -> str:
        return run(self.psql_command(self.dsn, *statements)).output

    def extension(self, file: str | Path, sql: str) -> Measured:
        """SQL on DuckDB, with Postgres attached as `pg` by DuckDB's own extension."""
        return peer("duckdb", "plain_sql.py", file, sql, self.dsn)

    def load_lineitem(self) -> None:
        if not self.psql("SELECT to_regclass('lineitem')"):
            self.extension(
                ":memory:", f"CREATE TABLE pg.lineitem AS FROM '{self.parquet}'"
            )
            self.psql("VACUUM (FREEZE, ANALYZE) lineitem", "CHECKPOINT")
        self.psql("SELECT count(*) FROM lineitem")
