"""W13: a dbt project as it is, compiled and built by both tools."""

import json
from functools import partial
from pathlib import Path

from measure import Entrant, Measured, race, run
from rig import Project, Rig, duckdb, fresh, program

PROFILE = {"type": "duckdb", "path": "db.duckdb", "threads": 2}
MACROS = """{% macro totals(table, names) %}
{%- for name in names %}sum({{ table }}.{{ name }}) as {{ name }}{{ ', ' if not loop.last }}{% endfor %}
{% endmacro %}"""


def parent(model: int) -> str:
    return f"m{model - 10}" if model >= 10 else f"s{model}"


def kind(model: int) -> str:
    return "view" if model // 10 % 2 else "table"


def project(folder: Path, models: int) -> Path:
    """Ten seeds, and chains of views and tables that read them. Each model has two tests."""
    rows = "".join(f"{n},{n % 7}.5,2024-01-{n % 28 + 1:02}\n" for n in range(1000))
    files = {f"seeds/s{n}.csv": "id,amount,day\n" + rows for n in range(10)}
    for n in range(models):
        files[f"models/m{n}.sql"] = f"""{{{{ config(materialized='{kind(n)}') }}}}
            select a.id, {{{{ totals('b', ['amount']) }}}},
                max(cast({{{{ dbt.dateadd('day', var('days'), 'a.day') }}}} as date)) as day
            from {{{{ ref('{parent(n)}') }}}} a join {{{{ ref('s{n % 10}') }}}} b using (id)
            group by a.id"""
    columns = [{"name": "id", "data_tests": ["unique", "not_null"]}]
    described = [{"name": f"m{n}", "columns": columns} for n in range(models)]
    settings = {"name": "w13", "profile": "w13", "vars": {"days": 1}}
    profiles = {"w13": {"target": "dev", "outputs": {"dev": PROFILE}}}
    files["models/schema.yml"] = json.dumps({"models": described}, indent=1)
    files["macros/totals.sql"] = MACROS
    files["dbt_project.yml"] = json.dumps(settings)
    files["profiles.yml"] = json.dumps(profiles)
    return fresh(folder, files)


def compiled(folder: Path) -> str:
    return str(len(list(folder.glob("target/compiled/w13/models/*.sql"))))


def built(folder: Path, models: int) -> str:
    sql = f"SELECT concat(count(*), ' ', sum(amount), ' ', max(day)) FROM m{models - 1}"
    return duckdb(folder / "db.duckdb", sql).output


def by_hand(rig: Rig, models: int) -> Entrant:
    """The same seeds, models and tests, as one script."""
    seeds = project(rig.folder / "w13-seeds", 0) / "seeds"
    script = [f"CREATE TABLE s{n} AS FROM '{seeds}/s{n}.csv'" for n in range(10)]
    for n in range(models):
        script.append(
            f"""CREATE {kind(n)} m{n} AS SELECT a.id, sum(b.amount) AS amount,
                max(CAST(a.day + INTERVAL 1 DAY AS date)) AS day
            FROM {parent(n)} a JOIN s{n % 10} b USING (id) GROUP BY a.id;
            SELECT count(*) FROM m{n} WHERE id IS NULL;
            SELECT count(*) FROM (SELECT id FROM m{n} GROUP BY id HAVING count(*) > 1)"""
        )
    plain = rig.project("w13-limit", {})
    work = partial(plain.alluvia, "query", ";".join(script))
    return Entrant("limit: the SQL by hand", work, None, plain.forget)


def measure(rig: Rig, command: str, models: int) -> None:
    def entrant(name: str, binary: Path) -> Entrant:
        folder = rig.folder / f"w13-{name}"

        def work() -> Measured:
            return run([binary, command], folder)

        digest = partial(compiled, folder)
        if command == "build":
            digest = partial(built, folder, models)
        return Entrant(name, work, digest, partial(project, folder, models))

    entrants = [entrant("Alluvia", Project.binary)]
    if not rig.alone:
        entrants.append(entrant("dbt", program("dbt", "dbt")))
    expected = entrants[-1].digest or str
    if command == "build":
        entrants.append(by_hand(rig, models))
    title = f"W13: {command} of {models:,} models with {2 * models:,} tests"
    race(title, entrants, rig.rounds, expected)


def compile_and_build(rig: Rig) -> None:
    measure(rig, "compile", 2000)
    measure(rig, "build", 100)
