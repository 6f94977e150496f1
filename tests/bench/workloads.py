"""W1 to W6, each as Alluvia and its peers do it."""

import json
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

from limits import CORES, ScanLimit
from measure import Entrant, Measured, race, run, run_together
from rig import LINEITEM, ROOT, Project, Rig, digest_sql, duckdb, fresh, peer, program
from source import Database

KEY = ["l_orderkey", "l_linenumber"]
BY_HAND = "limit: the SQL by hand"
DATED = "*, TIMESTAMP '2024-01-01' AS updated_at"


def merging(
    source: str, key: list[str], on: str = "duckdb", to: str = "duckdb"
) -> dict:
    """A model that merges the rows behind a `>` watermark."""
    since = "{{ if incremental }} WHERE updated_at > '{{ .state.at }}' {{ end }}"
    return {
        "connector": on,
        "incremental": True,
        "state": {"sql": 'SELECT max(updated_at) AS "at"'},
        "sql": f"SELECT * FROM {source} {since}",
        "output": {"connector": to, "unique_key": key},
    }


def copying(sql: str, on: str, to: str) -> dict:
    return {"connector": on, "sql": sql, "output": {"connector": to}}


def one_percent(number: int) -> str:
    return f"""UPDATE changing SET l_quantity = l_quantity + 1,
        updated_at = TIMESTAMP '2024-01-02' + INTERVAL '{number} hours'
        WHERE (l_partkey + l_linenumber) % 100 = {number % 100}"""


def merge_by_hand(rows: str) -> str:
    return f"""BEGIN; CREATE TEMP TABLE b AS FROM {rows};
        DELETE FROM merged m USING b
            WHERE m.l_orderkey = b.l_orderkey AND m.l_linenumber = b.l_linenumber;
        INSERT INTO merged FROM b; COMMIT"""


def in_file(file: Path, table: str, columns: str = LINEITEM) -> str:
    return duckdb(file, digest_sql(table, columns)).output


def ours(project: Project, table: str, columns: str = LINEITEM) -> Entrant:
    return Entrant(
        "Alluvia", project.run, lambda: project.query(digest_sql(table, columns))
    )


def full_load(rig: Rig) -> None:
    rig.load_lineitem()
    model = copying("SELECT * FROM lineitem", "pg", "duckdb")
    project = rig.project("w1", {"lineitem": model}, pg=rig.postgres)
    entrants = [ours(project, "lineitem")]
    entrants[0].prepare = project.forget
    if rig.against:
        other = rig.project("w1-other", {"lineitem": model}, pg=rig.postgres)
        other.binary = rig.against
        digest = ours(other, "lineitem").digest
        entrants.append(Entrant("the other build", other.run, digest, other.forget))
    file, dlt = project.folder / "extension.duckdb", project.folder / "dlt"
    if not rig.alone:
        loaded = rig.project("w1-limit", {"lineitem": model}, pg=rig.postgres)
        loaded.run()
        entrants += [
            ScanLimit(Database(rig, rig.dsn)).of_all_rows(["lineitem"], loaded),
            Entrant(
                "DuckDB's postgres extension",
                lambda: rig.extension(file, "CREATE TABLE t AS FROM pg.lineitem"),
                lambda: in_file(file, "t"),
                lambda: file.unlink(missing_ok=True),
            ),
            Entrant(
                "dlt",
                lambda: peer("dlt", "with_dlt.py", dlt, rig.dsn, "lineitem", "replace"),
                lambda: in_file(dlt / "dlt.duckdb", "loaded.lineitem"),
                lambda: fresh(dlt, {}),
            ),
        ]
    race(
        "W1: Postgres to DuckDB, full load",
        entrants,
        rig.rounds,
        lambda: rig.lineitem_digest,
    )


def merge_across(rig: Rig) -> None:
    rig.load_lineitem()
    rig.psql(
        "DROP TABLE IF EXISTS changing",
        f"CREATE TABLE changing AS SELECT {DATED} FROM lineitem",
        "CREATE INDEX ON changing (updated_at)",
    )
    project = rig.project(
        "w2", {"merged": merging("changing", KEY, "pg")}, pg=rig.postgres
    )
    project.run()
    entrants, dlt = [ours(project, "merged")], fresh(project.folder / "dlt", {})

    def with_dlt(disposition: str = "merge") -> Measured:
        return peer("dlt", "with_dlt.py", dlt, rig.dsn, "changing", disposition)

    if not rig.alone:
        with_dlt("append")
        file, by_hand = dlt / "dlt.duckdb", project.folder / "hand.duckdb"
        rig.extension(by_hand, "CREATE TABLE merged AS FROM pg.changing")
        later = "format('SELECT * FROM changing WHERE updated_at > ''{}''', max(updated_at))"
        sql = f"SET VARIABLE later = (SELECT {later} FROM merged);"
        sql += merge_by_hand("postgres_query('pg', getvariable('later'))")
        entrants += [
            Entrant("dlt", with_dlt, lambda: in_file(file, "loaded.changing")),
            Entrant(
                BY_HAND,
                lambda: rig.extension(by_hand, sql),
                lambda: in_file(by_hand, "merged"),
            ),
        ]
    race(
        "W2: Postgres to DuckDB, 1% merge",
        entrants,
        rig.rounds,
        lambda: rig.psql(digest_sql("changing", LINEITEM, postgres=True)),
        lambda n: rig.psql(one_percent(n), "VACUUM ANALYZE changing", "CHECKPOINT"),
    )


def dbt_project(folder: Path, sources: dict[str, str], key: list[str]) -> Path:
    """Gives the project's database file."""
    output = {"type": "duckdb", "path": "dbt.duckdb", "threads": 4}
    profile = {"bench": {"target": "dev", "outputs": {"dev": output}}}
    flags = {"send_anonymous_usage_stats": False}
    files = {
        "profiles.yml": json.dumps(profile),
        "dbt_project.yml": json.dumps(
            {"name": "bench", "profile": "bench", "flags": flags}
        ),
    }
    config = (
        f"materialized='incremental', incremental_strategy='merge', unique_key={key}"
    )
    since = "WHERE updated_at > (SELECT max(updated_at) FROM {{ this }})"
    for name, source in sources.items():
        files[f"models/{name}.sql"] = (
            f"{{{{ config({config}) }}}} SELECT * FROM {source}"
            f" {{% if is_incremental() %}} {since} {{% endif %}}"
        )
    return fresh(folder, files) / "dbt.duckdb"


def dbt(file: Path) -> Measured:
    return run([program("dbt", "dbt"), "run", "--quiet"], file.parent)


def merge_within(rig: Rig) -> None:
    make = f"CREATE TABLE changing AS SELECT {DATED} FROM '{rig.parquet}'"
    project = rig.project("w3", {"merged": merging("changing", KEY)})
    project.query(make)
    project.run()
    entrants, files = [ours(project, "merged")], []
    if not rig.alone:
        by_hand = project.folder / "hand.duckdb"
        by_dbt = dbt_project(project.folder / "dbt", {"merged": "changing"}, KEY)
        files = [by_hand, by_dbt]
        duckdb(by_hand, f"{make}; CREATE TABLE merged AS FROM changing")
        duckdb(by_dbt, make)
        dbt(by_dbt)
        later = "updated_at > (SELECT max(updated_at) FROM merged)"
        sql = merge_by_hand(f"changing WHERE {later}")
        entrants += [
            Entrant(
                BY_HAND,
                lambda: duckdb(by_hand, sql),
                lambda: in_file(by_hand, "merged"),
            ),
            Entrant("dbt", lambda: dbt(by_dbt), lambda: in_file(by_dbt, "merged")),
        ]

    def change(number: int) -> None:
        sql = f"{one_percent(number)}; CHECKPOINT"
        project.query(sql)
        for file in files:
            duckdb(file, sql)

    race(
        "W3: DuckDB to DuckDB, 1% merge",
        entrants,
        rig.rounds,
        lambda: project.query(digest_sql("changing", LINEITEM)),
        change,
    )


SMALL = f"CREATE TABLE source AS SELECT {DATED} FROM range(1000) t(id)"


def many_models(rig: Rig, count: int) -> Project:
    models = {f"m{n}": merging("source", ["id"]) for n in range(count)}
    project = rig.project(f"models-{count}", dict(models))
    project.query(SMALL)
    project.run()
    return project


def idle_models(rig: Rig) -> None:
    names = [f"m{n}" for n in range(200)]
    every = "(" + " UNION ALL ".join(f"FROM {name}" for name in names) + ")"
    project = many_models(rig, len(names))
    entrants = [ours(project, every, "id")]
    if not rig.alone:
        file = dbt_project(rig.folder / "w4", dict.fromkeys(names, "source"), ["id"])
        duckdb(file, SMALL)
        dbt(file)
        later = "FROM source WHERE updated_at > '2024-01-01'"
        sql = ";".join(f"SELECT max(updated_at) FROM {name}; {later}" for name in names)
        entrants += [
            Entrant("dbt", lambda: dbt(file), lambda: in_file(file, every, "id")),
            Entrant(BY_HAND, partial(project.alluvia, "query", sql), None),
        ]
    expected = digest_sql(f"source, range({len(names)})", "id")
    race(
        "W4: 200 models, nothing new",
        entrants,
        rig.rounds,
        lambda: project.query(expected),
    )


def copy_in(rig: Rig) -> Callable[[], Measured]:
    """Loads `lineitem` on a connection for each core, from files in Postgres's format."""
    rig.load_lineitem()
    loads = []
    for core in range(CORES):
        file = rig.folder / f"lineitem-{core}.bin"
        rows = f"SELECT * FROM lineitem WHERE l_orderkey % {CORES} = {core}"
        rig.psql(f"\\copy ({rows}) TO '{file}' (FORMAT binary)")
        load = f"\\copy copied FROM '{file}' (FORMAT binary)"
        loads.append(rig.psql_command(rig.dsn, load))

    def load_all() -> Measured:
        rig.psql("CREATE TABLE copied (LIKE lineitem)")
        return run_together(loads)

    return load_all


def load_postgres(rig: Rig) -> None:
    source = f"SELECT * FROM '{rig.parquet}'"
    project = rig.project(
        "w5", {"ours": copying(source, "duckdb", "pg")}, pg=rig.postgres
    )

    def entrant(name: str, table: str, load) -> Entrant:
        return Entrant(
            name,
            load,
            lambda: rig.psql(digest_sql(table, LINEITEM, postgres=True)),
            lambda: rig.psql(f"DROP TABLE IF EXISTS {table}", "CHECKPOINT"),
        )

    entrants = [entrant("Alluvia", "ours", project.run)]
    if rig.against:
        models: dict[str, object] = {"other": copying(source, "duckdb", "pg")}
        other = rig.project("w5-other", models, pg=rig.postgres)
        other.binary = rig.against
        entrants.append(entrant("the other build", "other", other.run))
    if not rig.alone:
        sql = f"CREATE TABLE pg.theirs AS {source}"
        name = "DuckDB's postgres extension"
        entrants.append(entrant(name, "theirs", lambda: rig.extension(":memory:", sql)))
        entrants.append(entrant("limit: Postgres's COPY alone", "copied", copy_in(rig)))
    race(
        "W5: Parquet to Postgres, full load",
        entrants,
        rig.rounds,
        lambda: rig.lineitem_digest,
    )
    rig.psql("DROP TABLE IF EXISTS ours, other, theirs, copied")


def read_bigquery(rig: Rig) -> None:
    start = "cargo run --quiet -p alluvia-test-servers --example bigquery"
    pipe, count = subprocess.PIPE, int(rig.scale * 1_000_000)
    with subprocess.Popen(start.split(), cwd=ROOT, stdin=pipe, stdout=pipe) as emulator:
        assert emulator.stdout
        keys = emulator.stdout.readline().decode()
        sql, columns = "SELECT * FROM bench.events", "id, kind, day"
        model = copying(sql, "bq", "duckdb")
        connector = json.loads(keys) | {"driver": "bigquery"}
        project = rig.project("w6", {"events": model}, bq=connector)
        project.query(
            f"""CREATE SCHEMA bench; CREATE TABLE bench.events AS
            SELECT id, CONCAT('kind ', CAST(MOD(id, 97) AS STRING)) AS kind, id / 4 AS amount,
                DATE_ADD(DATE '2024-01-01', INTERVAL MOD(id, 365) DAY) AS day
            FROM UNNEST(GENERATE_ARRAY(1, {count})) AS id""",
            "bq",
        )
        entrants, file = [ours(project, "events", columns)], project.folder / "g.duckdb"
        entrants[0].prepare = project.forget
        if not rig.alone:
            entrants.append(
                Entrant(
                    "Google's Python client",
                    lambda: peer("google", "with_google.py", keys, file, sql),
                    lambda: in_file(file, "events", columns),
                    lambda: file.unlink(missing_ok=True),
                )
            )
            made = f"""CREATE TABLE made AS SELECT id, 'kind ' || id % 97 AS kind,
                id / 4 AS amount, DATE '2024-01-01' + (id % 365)::int AS day
                FROM range(1, {count + 1}) t(id)"""
            alone = rig.project("w6-limit", {})
            making = partial(alone.alluvia, "query", made)
            entrants.append(Entrant("limit: DuckDB alone", making, None, alone.forget))
        values = "id, 'kind ' || id % 97, DATE '2024-01-01' + (id % 365)::int"
        expected = digest_sql(f"range(1, {count + 1}) t(id)", values)
        race(
            "W6: BigQuery emulator to DuckDB",
            entrants,
            rig.rounds,
            lambda: project.query(expected),
        )
