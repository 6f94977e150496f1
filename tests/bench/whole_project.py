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


def project(folder: Path, models: int) -> Path:
    """Ten seeds, and chains of views and tables that read them. Each model has two tests."""
    rows = "".join(f"{n},{n % 7}.5,2024-01-{n % 28 + 1:02}\n" for n in range(1000))
    files = {f"seeds/s{n}.csv": "id,amount,day\n" + rows for n in range(10)}
    for n in range(models):
        parent = f"m{n - 10}" if n >= 10 else f"s{n}"
        kind = "view" if n // 10 % 2 else "table"
        files[f"models/m{n}.sql"] = f"""{{{{ config(materialized='{kind}') }}}}
            select a.id, {{{{ totals('b', ['amount']) }}}},
                max(cast({{{{ dbt.dateadd('day', var('days'), 'a.day') }}}} as date)) as day
            from {{{{ ref('{parent}') }}}} a join {{{{ ref('s{n % 10}') }}}} b using (id)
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
    title = f"W13: {command} of {models:,} models with {2 * models:,} tests"
    race(title, entrants, rig.rounds, entrants[-1].digest or str)


def compile_and_build(rig: Rig) -> None:
    measure(rig, "compile", 2000)
    measure(rig, "build", 100)
