"""W10: three marts after a thousand of the last week's orders have changed."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from measure import Entrant, Measured, race, run
from rig import Project, Rig, digest_sql, duckdb, fresh, program

CHANGED = 1000
KEYS = {
    "customer": ["c_custkey"],
    "orders": ["o_orderkey"],
    "lineitem": ["l_orderkey", "l_linenumber"],
}


@dataclass
class Mart:
    key: str
    # The column of each input that gives the key.
    inputs: dict[str, str]
    # Each input stands in braces.
    sql: str
    columns: str

    def over(self, tables: dict[str, str]) -> str:
        return self.sql.format(**tables)

    def plain(self) -> str:
        return self.over({name: name for name in KEYS})


MARTS = {
    "by_customer": Mart(
        "c_custkey",
        {"customer": "c_custkey", "orders": "o_custkey"},
        """SELECT c_custkey, c_name, count(o_orderkey) AS orders,
            sum(o_totalprice) AS revenue, count(DISTINCT o_orderdate) AS days
        FROM {customer} c LEFT JOIN {orders} o ON o_custkey = c_custkey GROUP BY 1, 2""",
        "c_custkey, c_name, orders, revenue, days",
    ),
    "by_day": Mart(
        "o_orderdate",
        {"orders": "o_orderdate"},
        """SELECT o_orderdate, count(DISTINCT o_custkey) AS customers,
            sum(o_totalprice) AS revenue FROM {orders} o GROUP BY 1""",
        "o_orderdate, customers, revenue",
    ),
    "by_order": Mart(
        "o_orderkey",
        {"orders": "o_orderkey", "lineitem": "l_orderkey"},
        """SELECT o_orderkey, o_custkey, o_orderdate, o_totalprice, count(*) AS lines,
            sum(l_quantity) AS pieces, sum(l_extendedprice * (1 - l_discount)) AS net
        FROM {orders} o JOIN {lineitem} l ON l_orderkey = o_orderkey
        GROUP BY 1, 2, 3, 4""",
        "o_orderkey, o_custkey, o_orderdate, o_totalprice, lines, pieces, net",
    ),
}


def history(rig: Rig, tenths: int) -> Path:
    """A folder with the orders of so many tenths of TPC-H's days, the latest first."""
    whole, folder = rig.folder / "tpch", rig.folder / f"tpch-{tenths}"
    if not whole.exists():
        options = ["parquet", f"--tables={','.join(KEYS)}", f"-s{3 * rig.scale:g}"]
        run([program("duckdb", "tpchgen-cli"), *options], fresh(whole, {}))
    if tenths == 10:
        return whole
    if not folder.exists():
        (fresh(folder, {}) / "customer.parquet").symlink_to(whole / "customer.parquet")
        recent = f"o_orderdate > DATE '1998-08-02' - {2406 * tenths // 10}"
        duckdb(
            ":memory:",
            f"""COPY (FROM '{whole}/orders.parquet' WHERE {recent})
                TO '{folder}/orders.parquet';
            COPY (FROM '{whole}/lineitem.parquet'
                SEMI JOIN '{folder}/orders.parquet' ON l_orderkey = o_orderkey
                ORDER BY l_orderkey) TO '{folder}/lineitem.parquet'""",
        )
    return folder


class Shop:
    """The three inputs on one engine, with the marts as followers and as tables."""

    def __init__(self, rig: Rig, engine: str, tenths: int) -> None:
        self.rig, self.engine, self.data = rig, engine, history(rig, tenths)
        connectors: dict[str, object] = {}
        if engine == "postgres":
            rig.psql("DROP DATABASE IF EXISTS marts", "CREATE DATABASE marts")
            self.dsn = rig.dsn.removesuffix("postgres") + "marts"
            connectors[engine] = {"driver": engine, "dsn": self.dsn}
        models: dict[str, object] = {name: self.loading(name) for name in KEYS}
        models["unfollowed"] = self.loading("orders")
        for name, mart in MARTS.items():
            there = {"connector": engine, "output": {"connector": engine}}
            keys = there | {"sql": mart.plain()}
            models[name] = keys | {"follow": {"key": mart.key, "inputs": mart.inputs}}
            models[f"table_{name}"] = keys | {"materialize": True}
        self.project: Project = rig.project(f"w10-{engine}", models, **connectors)
        self.project.query(self.last_week())
        self.project.run()
        # The first change makes the records and the indexes, and counts the keys.
        self.change(-1)
        self.run("by_*")
        for name, mart in MARTS.items():
            copy = f"CREATE TABLE hand_{name} AS SELECT * FROM {name}"
            index = f"CREATE INDEX ON hand_{name} ({mart.key}); VACUUM ANALYZE"
            self.query(f"{copy}; {index}" if engine == "postgres" else copy)

    def loading(self, table: str) -> dict[str, object]:
        whole = f"'{self.data}/{table}.parquet'"
        later = "changed_" + table if table != "customer" else f"{whole} LIMIT 0"
        return {
            "connector": "duckdb",
            "incremental": True,
            "sql": f"FROM {{{{ if incremental }}}} {later} {{{{ else }}}} {whole} {{{{ end }}}}",
            "output": {"connector": self.engine, "unique_key": KEYS[table]},
        }

    def last_week(self) -> str:
        return f"""CREATE TABLE week_orders AS FROM '{self.data}/orders.parquet'
                WHERE o_orderdate > DATE '1998-08-02' - 7;
            CREATE TABLE week_lineitem AS FROM '{self.data}/lineitem.parquet'
                SEMI JOIN week_orders ON l_orderkey = o_orderkey"""

    @staticmethod
    def changes(number: int) -> str:
        """Each order gets another price, and each of its lines another quantity."""
        return f"""CREATE OR REPLACE TABLE changed_orders AS
                SELECT * REPLACE (CAST(o_totalprice + {number + 2} AS decimal(15, 2))
                    AS o_totalprice)
                FROM week_orders ORDER BY md5(o_orderkey || ' {number}') LIMIT {CHANGED};
            CREATE OR REPLACE TABLE changed_lineitem AS
                SELECT * REPLACE (CAST(l_quantity + {number + 2} AS decimal(15, 2))
                    AS l_quantity)
                FROM week_lineitem SEMI JOIN changed_orders ON l_orderkey = o_orderkey"""

    def change(self, number: int, models: str = "orders lineitem unfollowed") -> None:
        self.project.query(self.changes(number))
        if models:
            self.run(models)

    def run(self, models: str) -> Measured:
        return self.project.alluvia("run", *models.split())

    def query(self, sql: str) -> str:
        return self.project.query(sql, self.engine)

    def digests(self, prefix: str) -> list[str]:
        return [
            digest_sql(prefix + name, mart.columns, self.engine == "postgres")
            for name, mart in MARTS.items()
        ]

    def digest(self, prefix: str) -> str:
        return "\n".join(map(self.query, self.digests(prefix)))

    def entrant(self, name: str, prefix: str) -> Entrant:
        return Entrant(
            name, lambda: self.run(f"{prefix}by_*"), lambda: self.digest(prefix)
        )

    def limit(self) -> Entrant:
        """The deletes and inserts of the changed keys, given as constants."""
        statements: list[str] = []

        def write() -> None:
            statements[:] = ["BEGIN"]
            for name, mart in MARTS.items():
                column = mart.inputs["orders"]
                constant = f"'''' || {column} || ''''"
                keys = self.project.query(
                    f"SELECT string_agg(DISTINCT {constant}, ',') FROM changed_orders"
                )
                narrowed = {
                    table: f"(SELECT * FROM {table} WHERE {own} IN ({keys}))"
                    for table, own in mart.inputs.items()
                }
                statements.append(
                    f"""DELETE FROM hand_{name} WHERE {mart.key} IN ({keys});
                    INSERT INTO hand_{name} {mart.over(narrowed)}"""
                )
            script.write_text(";".join([*statements, "COMMIT"]))

        script = self.project.folder / "by_hand.txt"
        return Entrant(
            "limit: the SQL by hand",
            lambda: self.project.alluvia(
                "query", "-c", self.engine, "--file", str(script)
            ),
            lambda: self.digest("hand_"),
            write,
        )

    def dbt(self) -> Entrant:
        folder = self.project.folder.with_name("w10-dbt")
        file = folder / "dbt.duckdb"
        output: dict[str, object] = {"type": "duckdb", "path": str(file)}
        if self.engine == "postgres":
            login = {"host": "127.0.0.1", "user": "bench", "password": ""}
            place = {"dbname": "marts", "schema": "public"}
            output = (
                {"type": "postgres", "port": urlsplit(self.dsn).port} | login | place
            )
        profile = {"target": "dev", "outputs": {"dev": output | {"threads": 4}}}
        files = {
            "profiles.yml": json.dumps({"bench": profile}),
            "dbt_project.yml": json.dumps({"name": "bench", "profile": "bench"}),
        }
        for name, mart in MARTS.items():
            table = "{{ config(materialized='table') }}"
            files[f"models/dbt_{name}.sql"] = table + mart.plain()
        fresh(folder, files)

        def load() -> None:
            """dbt's DuckDB is older than ours, so it gets the same rows in its own file."""
            if self.engine == "duckdb":
                for table in KEYS:
                    self.query(f"COPY {table} TO '{folder}/{table}.parquet'")
                    duckdb(
                        file, f"CREATE TABLE {table} AS FROM '{folder}/{table}.parquet'"
                    )

        def digest() -> str:
            if self.engine == "postgres":
                return self.digest("dbt_")
            return "\n".join(duckdb(file, sql).output for sql in self.digests("dbt_"))

        command = [program("dbt", "dbt"), "run", "--quiet"]
        return Entrant(
            "dbt, as tables", lambda: run(command, folder), digest, load, True
        )


def measure(rig: Rig, engine: str, tenths: int) -> float:
    """Gives the followers' time."""
    shop = Shop(rig, engine, tenths)
    ours, tables = (
        shop.entrant("Alluvia", ""),
        shop.entrant("Alluvia, as tables", "table_"),
    )
    entrants = [ours, tables, shop.limit()]
    if tenths == 10 and not rig.alone:
        entrants.append(shop.dbt())
    title = f"W10: three marts on {engine}, over {10 * tenths}% of the history"
    race(title, entrants, rig.rounds, lambda: shop.digest("table_"), shop.change)
    if tenths == 10:
        names = {"unfollowed": "with no follower", "orders": "with three followers"}
        inputs = [
            Entrant(name, partial(shop.run, model), None)
            for model, name in names.items()
        ]
        race(
            f"W10: merging the changed orders on {engine}",
            inputs,
            4 * rig.rounds,
            str,
            lambda number: shop.change(100 + number, ""),
        )
    return ours.median()


def follow_inputs(rig: Rig) -> None:
    for engine in rig.engines:
        tenth, whole = (measure(rig, engine, tenths) for tenths in (1, 10))
        print(f"\nW10: ten times the history costs {whole / tenth:.2f} times as much")
