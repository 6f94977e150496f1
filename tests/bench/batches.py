"""W12: many small files and daily batches, beside one query for them all."""

from datetime import UTC, datetime, timedelta
from functools import partial

from measure import Entrant, race
from rig import Rig, digest_sql

FILES = 1000
ROWS_A_FILE = 100
DAYS = 1096
ROWS_A_DAY = 100
COLUMNS = "id, happened_at, kind, amount"


def load_small_parts(rig: Rig) -> None:
    small_files(rig)
    for engine in rig.engines:
        three_years(rig, engine)


def small_files(rig: Rig) -> None:
    queries = {
        "one_query": "FROM read_csv('data/*.csv', union_by_name = true)",
        "limit_sniffing_once": "FROM read_csv('data/*.csv')",
    }
    models: dict[str, object] = {"files": {"files": "data/*.csv"}}
    models |= {name: {"sql": sql, "materialize": True} for name, sql in queries.items()}
    project = rig.project("w12-files", models)
    (project.folder / "data").mkdir()
    for file in range(FILES):
        ids = range(file * ROWS_A_FILE, (file + 1) * ROWS_A_FILE)
        rows = (
            f"{n},2024-01-{n % 28 + 1:02} 10:00:00,k{n % 9},{n % 997}.25" for n in ids
        )
        lines = [COLUMNS.replace(" ", ""), *rows, ""]
        (project.folder / f"data/{file:04}.csv").write_text("\n".join(lines))

    def digest(table: str) -> str:
        return project.query(digest_sql(table, COLUMNS))

    entrants = [
        Entrant(
            name.replace("_", " "),
            partial(project.alluvia, "run", name),
            partial(digest, name),
            partial(project.query, f"DROP TABLE IF EXISTS {name}"),
        )
        for name in models
    ]
    title = f"W12: {FILES:,} CSV files of {ROWS_A_FILE} rows"
    race(title, entrants, rig.rounds, partial(digest, "one_query"))


def three_years(rig: Rig, engine: str) -> None:
    begin = datetime.now(UTC).date() - timedelta(DAYS - 1)
    there = {"connector": engine, "output": {"connector": engine}}
    batches = {"column": "happened_at", "size": "day", "begin": str(begin)}
    whole = f"SELECT {COLUMNS} FROM events"
    bounds = "happened_at >= '{{ .batch.start }}' AND happened_at < '{{ .batch.end }}'"
    batched = there | {"sql": f"{whole} WHERE {bounds}"}
    models: dict[str, object] = {
        "one_query": there | {"sql": whole, "materialize": True},
        "independent": batched | {"batches": batches | {"independent": True}},
        "each_alone": batched | {"batches": batches},
    }
    connectors = {engine: rig.postgres} if engine == "postgres" else {}
    project = rig.project(f"w12-{engine}", models, **connectors)
    query = partial(project.query, connector=engine)
    query(
        f"""DROP TABLE IF EXISTS events; CREATE TABLE events AS SELECT n AS id,
            TIMESTAMP '{begin}' + n * INTERVAL '{86400 // ROWS_A_DAY} seconds' AS happened_at,
            md5(CAST(n % 9 AS text)) AS kind, CAST(n % 997 AS decimal(12, 2)) AS amount
        FROM generate_series(0, {DAYS * ROWS_A_DAY - 1}) AS numbers(n)"""
    )
    if engine == "postgres":
        query("CREATE INDEX ON events (happened_at); VACUUM ANALYZE events")

    def digest(table: str) -> str:
        return query(digest_sql(table, COLUMNS, engine == "postgres"))

    entrants = [
        Entrant(
            name.replace("_", " "),
            partial(project.alluvia, "run", name),
            partial(digest, name),
            partial(query, f"DROP TABLE IF EXISTS {name}"),
            once=name == "each_alone",
        )
        for name in models
    ]
    title = f"W12: {DAYS:,} daily batches of {ROWS_A_DAY} rows on {engine}"
    race(title, entrants, 3 * rig.rounds, partial(digest, "events"))
