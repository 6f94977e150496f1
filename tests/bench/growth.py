"""How time and memory grow with what a run does not have to process."""

import statistics
import sys
from collections.abc import Callable
from functools import partial

from measure import Entrant, Measured, race
from rig import Project, Rig
from workloads import DATED, KEY, copying, many_models, merging


def expect(found: str, wanted: object) -> None:
    if found != str(wanted):
        sys.exit(f"expected {wanted}, found {found}")


def show(name: str, runs: list[Measured]) -> None:
    seconds = statistics.median(run.seconds for run in runs)
    peak = max(run.megabytes for run in runs)
    print(f"  {name:<40} {seconds:8.3f} s {peak:6.0f} MB", flush=True)


def after_each(
    rig: Rig, project: Project, change: Callable[[int], object]
) -> list[Measured]:
    runs = []
    for number in range(rig.rounds):
        change(number)
        runs.append(project.run())
    return runs


def both_ways(rig: Rig, source: str, check: str) -> None:
    """Loads a query of DuckDB's into Postgres, and reads that table back."""
    models = {"there": copying(source, "duckdb", "pg")}
    there = rig.project("there", dict(models), pg=rig.postgres)
    show("DuckDB to Postgres", [there.run()])
    rig.psql("ANALYZE there")
    models = {"back": copying("SELECT * FROM there", "pg", "duckdb")}
    back = rig.project("back", dict(models), pg=rig.postgres)
    show("Postgres to DuckDB", [back.run()])
    expect(
        back.query(f"SELECT {check} FROM back"),
        there.query(f"SELECT {check} FROM ({source})"),
    )
    rig.psql("DROP TABLE there")
    back.forget()


def memory_by_rows(rig: Rig) -> None:
    print("\nTen times the rows")
    both_ways(rig, f"FROM read_parquet({[str(rig.parquet)] * 10})", "sum(l_partkey)")


def memory_by_values(rig: Rig) -> None:
    print("\n1,000 values of 1 MB")
    file = rig.folder / "large.parquet"
    values = "SELECT id, repeat(md5(id::text), 31250) AS body FROM range(1000) t(id)"
    rig.project("large", {}).query(f"COPY ({values}) TO '{file}'")
    both_ways(rig, f"FROM '{file}'", "sum(hash(body))")
    own = rig.project("large", {}).alluvia("query", f"CREATE TABLE t AS FROM '{file}'")
    show("limit: DuckDB's own copy", [own])


def larger_table(rig: Rig) -> None:
    print("\n10,000 rows merged")
    for on in ("duckdb", "pg"):
        for rows in (int(rig.scale * 1_000_000), int(rig.scale * 10_000_000)):
            merge_into(rig, on, rows)


def merge_into(rig: Rig, on: str, rows: int) -> None:
    model = merging("grown", ["id"], on, on)
    model |= {"state": None, "cursor": "updated_at", "sql": "SELECT * FROM grown"}
    project = rig.project("table", {"large": model}, pg=rig.postgres)

    def give(first: int, step: int, day: int) -> None:
        ids = f"generate_series({first}, {rows}, {step}) t(id)"
        values = (
            f"id, md5(id::text) AS note, TIMESTAMP '2024-01-{day:02}' AS updated_at"
        )
        project.query(
            f"DROP TABLE IF EXISTS grown; CREATE TABLE grown AS SELECT {values} FROM {ids}",
            on,
        )

    give(1, 1, 1)
    project.run()
    runs = after_each(rig, project, lambda n: give(n + 1, rows // 10_000, n + 2))
    show(f"into {rows:,} on {'Postgres' if on == 'pg' else 'DuckDB'}", runs)
    expect(project.query("SELECT count(*) FROM large", on), rows)
    project.query("DROP TABLE large; DROP TABLE grown", on)


def more_partitions(rig: Rig) -> None:
    print("\nOne new partition")
    model = {
        "incremental": True,
        "partitions": {"sql": "SELECT id FROM days"},
        "sql": "SELECT {{ .partition.id }} AS id",
    }
    project = rig.project("partitions", {"daily": model})

    def listed(count: int) -> None:
        project.query(f"CREATE OR REPLACE TABLE days AS FROM range({count}) t(id)")

    for count in (1_000, 10_000):
        listed(count)
        show(f"(loading up to {count:,})", [project.run()])
        runs = after_each(rig, project, lambda n, count=count: listed(count + n + 1))
        show(f"among {count:,}", runs)
        expect(project.query("SELECT count(*) FROM daily"), count + rig.rounds)


def reload_partitions(rig: Rig) -> None:
    print("\nPartitions of 100 rows, of which half have changed")
    for count in (200, 2_000):
        reload(rig, count)


def reload(rig: Rig, count: int) -> None:
    model = {
        "incremental": True,
        "partitions": {"sql": "SELECT id, version FROM days"},
        "partitions_watermark": "version",
        "sql": """SELECT {{ .partition.id }} AS id, n,
            n % 2 * {{ .partition.version }} AS version FROM range(100) t(n)""",
    }
    project = rig.project("reload", {"daily": model})
    project.query(
        f"CREATE TABLE days AS SELECT *, 1 AS version FROM range({count}) t(id)"
    )
    show(f"(loading {count:,})", [project.run()])
    advance = "UPDATE days SET version = version + 1"
    runs = after_each(rig, project, lambda _: project.query(advance))
    show(f"{count:,} loaded again", runs)
    total = project.query("SELECT sum(version) FROM daily")
    expect(total, 50 * count * (rig.rounds + 1))


def verify_table(rig: Rig) -> None:
    rig.load_lineitem()
    model = copying("SELECT * FROM lineitem", "pg", "duckdb")
    model |= {"incremental": True, "output": {"connector": "duckdb", "unique_key": KEY}}
    project = rig.project("verify", {"lineitem": model}, pg=rig.postgres)
    project.run()
    entrants = [
        Entrant(command, partial(project.alluvia, *command.split()), None)
        for command in ("run --full-refresh", "verify")
    ]
    race("Verifying a table that is equal", entrants, rig.rounds, str)


def more_models(rig: Rig) -> None:
    print("\nNothing new")
    for count in (200, 2_000):
        project = many_models(rig, count)
        show(f"in {count:,} models", after_each(rig, project, int))
        show("their status", [project.alluvia("status") for _ in range(rig.rounds)])


def more_runs(rig: Rig) -> None:
    print("\nOne new row in each run, on Postgres")
    rig.psql("DROP TABLE IF EXISTS often")
    top = "{{ if incremental }} {{ .state.id }} {{ else }} 0 {{ end }}"
    model = {
        "connector": "pg",
        "incremental": True,
        "state": {"sql": "SELECT max(id) AS id"},
        "sql": f"SELECT {DATED} FROM (SELECT 1 + {top} AS id) AS next",
        "output": {"connector": "pg", "unique_key": "id"},
    }
    project = rig.project("runs", {"often": model}, pg=rig.postgres)
    runs = [project.run() for _ in range(10_000)]
    show("runs 2 to 101", runs[1:101])
    show("runs 9,901 to 10,000", runs[-100:])
    expect(rig.psql("SELECT count(*) FROM often"), len(runs))
