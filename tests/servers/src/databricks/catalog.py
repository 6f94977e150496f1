"""One catalog. Sail runs its queries and writes; this supplies the rest of Databricks SQL."""

import json
import re
import shutil
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
import spark_types
from engine import Refused, Sail, Session
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType
from spark_types import quoted

PART = r"(?:`(?:[^`]|``)+`|\w+)"
NAME = rf"({PART}(?:\.{PART})?)"
STRING = r"'(?:[^'\\]|\\.)*'"
MAPPING = "'delta.columnMapping.mode' = 'name'"
NOTHING = pa.table({})

Key = tuple[str, str]
Handler = Callable[..., pa.Table]
HANDLERS: list[tuple[re.Pattern[str], Handler]] = []


def on(pattern: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        flags = re.IGNORECASE | re.DOTALL
        HANDLERS.append((re.compile(pattern.replace(" ", r"\s+"), flags), handler))
        return handler

    return register


def bare(part: str) -> str:
    return part[1:-1].replace("``", "`") if part.startswith("`") else part


def spelt(key: Key) -> str:
    return ".".join(map(quoted, key))


def texts(**columns: list[str]) -> pa.Table:
    return pa.table({name: pa.array(v, pa.string()) for name, v in columns.items()})


def parts(listed: str) -> list[str]:
    """What lies between the commas that no string or bracket holds."""
    depth, cuts = 0, [-1]
    for token in re.finditer(rf"{STRING}|[(),]", listed):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if token[0] == "," and depth == 0:
            cuts.append(token.start())
    return [listed[a + 1 : b].strip() for a, b in pairwise([*cuts, len(listed)])]


def typed(row: str, types: list[pa.DataType]) -> str:
    """Sail finds no common type for the structs of several rows."""
    names = (spark_types.text(spark_types.described(ty)) for ty in types)
    cells = enumerate(zip(parts(row[1:-1]), names, strict=True))
    return "SELECT " + ", ".join(f"CAST({v} AS {ty}) AS c{at}" for at, (v, ty) in cells)


def check_names(names: list[str], mapped: bool) -> None:
    if not mapped and any(re.search(r"[ ,;{}()\n\t=]", name) for name in names):
        raise Refused("DELTA_INVALID_CHARACTERS_IN_COLUMN_NAMES", str(names))


@dataclass
class Table:
    """A Delta table. Its history outlasts its folder, since Sail cannot replace one."""

    folder: Path
    mapped: bool
    history: list[str] = field(default_factory=list)
    commits: int = 0
    schema: pa.Schema = None

    def catch_up(self) -> dict[str, Any]:
        """Reads new commits from the Delta log, and gives the metrics of the last."""
        metrics: dict[str, Any] = {}
        while (log := self.folder / f"_delta_log/{self.commits:020}.json").exists():
            for action in map(json.loads, log.read_text().splitlines()):
                if info := action.get("commitInfo"):
                    self.history.append(info["operation"])
                    metrics = info.get("operationMetrics") or {}
                if meta := action.get("metaData"):
                    struct = StructType.fromJson(json.loads(meta["schemaString"]))
                    self.schema = to_arrow_schema(struct, timezone="UTC")
            self.commits += 1
        return metrics


@dataclass
class View:
    """Its stored columns catch up with an evolving query only when the view is read."""

    text: str
    mode: str
    schema: pa.Schema


class Catalog:
    """Statements run one at a time, since the current schema belongs to the session."""

    def __init__(self, sail: Sail, root: Path, name: str) -> None:
        self.root = root
        self.name = name
        self.is_old = name.startswith("old_")
        self.grants: dict[Key, set[str]] = {}
        self.lock = threading.Lock()
        self.sql = Session(sail).sql
        self.schemas = {"default"}
        self.current = "default"
        self.tables: dict[Key, Table] = {}
        self.views: dict[Key, View] = {}

    def run(self, statement: str, schema: str | None) -> pa.Table:
        with self.lock:
            if schema == "information_schema":
                self.create_schema("", schema)
            if (schema := (schema or self.current).lower()) != self.current:
                self.sql(f"USE DATABASE {quoted(self.schema(schema))}")
                self.current = schema
            tokens = rf"{STRING}|--[^\n]*|({PART})\.{PART}|{PART}| COLLATE UTF8_BINARY"
            statement = re.sub(tokens, self.for_sail, statement)
            digest = rf"MD5\(CAST\(({PART}\.({PART})) AS STRING\)\)"
            statement = re.sub(digest, self.digest, statement)
            statement = re.sub(r"\A(\s+|--[^\n]*)+", "", statement).rstrip()
            if re.search(r"\bSELECT\b", statement, re.IGNORECASE):
                self.evolve(statement, set())
            for pattern, handler in HANDLERS:
                if found := pattern.fullmatch(statement):
                    return handler(self, statement, *found.groups())
            return self.sql(statement)

    def evolve(self, text: str, seen: set[Key]) -> None:
        """Sail fixes a view's columns, so each evolving view that is read is defined again."""
        named = (
            {self.key(name) for name in re.findall(NAME, text)} if self.views else ()
        )
        for key, view in list(self.views.items()):
            if key in named and key not in seen and view.mode == "EVOLUTION":
                seen.add(key)
                self.evolve(view.text, seen)
                # A view that no longer works fails in the statement that reads it.
                with suppress(Refused):
                    self.define(spelt(key), view.text, view.mode)

    def needs_recent_runtime(self, word: str) -> None:
        if self.is_old:
            raise Refused("PARSE_SYNTAX_ERROR", f"Syntax error at or near '{word}'.")

    def for_sail(self, token: re.Match[str]) -> str:
        """Sail minds the case of a table's name, and has only the binary collation."""
        if token[1] and bare(token[1]).lower() in self.schemas:
            return token[0].lower()
        return "" if token[0].startswith(" COLLATE") else token[0]

    def digest(self, call: re.Match[str]) -> str:
        """Spark casts any bytes to a string unchanged, and Sail only those that are UTF-8."""
        column = pa.field(bare(call[2]), pa.binary())
        is_bytes = any(column in list(table.schema) for table in self.tables.values())
        return f"MD5({call[1]})" if is_bytes else call[0]

    def schema(self, name: str) -> str:
        if (name := bare(name).lower()) not in self.schemas:
            raise Refused("SCHEMA_NOT_FOUND", f"The schema {name} cannot be found.")
        return name

    def key(self, name: str) -> Key:
        parts = [bare(part).lower() for part in re.findall(PART, name)]
        return (parts[0] if len(parts) == 2 else self.current, parts[-1])

    def table(self, name: str) -> Table:
        if self.key(name) not in self.tables:
            raise Refused("TABLE_OR_VIEW_NOT_FOUND", f"{name} cannot be found.")
        return self.tables[self.key(name)]

    def build(self, key: Key, columns: str, options: str, query: str) -> Table:
        """Makes the table in a new folder, in place of any that has its name."""
        old = self.tables.get(key)
        new = Table(self.root / "tables" / uuid.uuid4().hex, MAPPING in options)
        place = f"USING DELTA LOCATION '{new.folder}'"
        made = spelt((key[0], new.folder.name) if old else key)
        # Sail has no clustering, and takes any name without column mapping.
        options = re.sub(
            r"CLUSTER BY \(.*?\)|USING DELTA", "", options, flags=re.IGNORECASE
        )
        options = options.replace(f"TBLPROPERTIES ({MAPPING})", "")
        try:
            self.sql(f"CREATE TABLE {made} {columns} {place} {options} {query}")
            new.catch_up()
            check_names(new.schema.names, new.mapped)
        except Refused:
            self.sql(f"DROP TABLE IF EXISTS {made}")
            raise
        if old:
            self.sql(f"DROP TABLE {made}")
            self.sql(f"DROP TABLE {spelt(key)}")
            self.sql(f"CREATE TABLE {spelt(key)} {place}")
            shutil.rmtree(old.folder)
            new.catch_up()
        new.history = old.history if old else []
        self.tables[key] = new
        return new

    @on(r"SELECT current_timezone\(\) AS zone, current_catalog\(\) AS catalog")
    def zone(self, _: str) -> pa.Table:
        return texts(zone=["Etc/UTC"], catalog=[self.name])

    @on(rf"CREATE SCHEMA (?:IF NOT EXISTS )?({PART})")
    def create_schema(self, _: str, name: str) -> pa.Table:
        if (name := bare(name).lower()) not in self.schemas:
            self.sql(f"CREATE SCHEMA {quoted(name)}")
            self.schemas.add(name)
        return NOTHING

    @on(rf"DESCRIBE SCHEMA ({PART})")
    def describe_schema(self, _: str, name: str) -> pa.Table:
        return texts(database_description_value=[self.schema(name)])

    @on(rf"SHOW (TABLES|VIEWS) IN ({PART})(?: LIKE '(\w*)\*')?")
    def show(self, _: str, what: str, schema: str, prefix: str | None) -> pa.Table:
        schema = self.schema(schema)
        keys = self.views.keys() | (set() if what == "VIEWS" else self.tables.keys())
        names = sorted(n for s, n in keys if s == schema and n.startswith(prefix or ""))
        return texts(**{"viewName" if what == "VIEWS" else "tableName": names})

    @on(rf"DESCRIBE TABLE EXTENDED {NAME} AS JSON")
    def describe(self, _: str, name: str) -> pa.Table:
        self.needs_recent_runtime("AS")
        view = self.views.get(self.key(name))
        columns = spark_types.fields((view or self.table(name)).schema)
        described = {"type": "VIEW" if view else "MANAGED", "columns": columns}
        if view:
            described |= {"view_text": view.text, "view_schema_mode": view.mode}
        return texts(json_metadata=[json.dumps(described)])

    @on(rf"DESCRIBE TABLE EXTENDED {NAME}")
    def describe_in_rows(self, _: str, name: str) -> pa.Table:
        view = self.views.get(self.key(name))
        columns = spark_types.fields((view or self.table(name)).schema)
        rows = [(c["name"], spark_types.text(c["type"]).lower()) for c in columns]
        rows += [("", ""), ("# Detailed Table Information", "")]
        rows += [("Type", "VIEW" if view else "MANAGED")]
        rows += [("View Text", view.text)] if view else []
        return texts(col_name=[a for a, _ in rows], data_type=[b for _, b in rows])

    @on(rf"DESCRIBE HISTORY {NAME} LIMIT 1()")
    @on(
        rf"SELECT version, operation FROM \(DESCRIBE HISTORY {NAME}\) WHERE version > (\d+)"
    )
    def history(self, _: str, name: str, after: str) -> pa.Table:
        history = list(enumerate(self.table(name).history))
        shown = history[int(after) + 1 if after else -1 :][::-1]
        return texts(
            version=[str(n) for n, _ in shown], operation=[o for _, o in shown]
        )

    @on(rf"CREATE (OR REPLACE )?TABLE (IF NOT EXISTS )?{NAME} (.*)")
    def create(
        self, _: str, replace: str, if_missing: str, name: str, rest: str
    ) -> pa.Table:
        key = self.key(name)
        self.schema(key[0])
        if key in self.views or (key in self.tables and not replace):
            if if_missing:
                return NOTHING
            raise Refused("TABLE_OR_VIEW_ALREADY_EXISTS", f"{name} already exists.")
        if rest.startswith("("):
            columns, _, options = rest.partition(" USING DELTA")
            self.build(key, columns, options, "").history.append("CREATE TABLE")
        else:
            options, query = re.split(r"\bAS\b", rest, maxsplit=1, flags=re.IGNORECASE)
            operation = f"CREATE {'OR REPLACE ' if replace else ''}TABLE AS SELECT"
            self.build(key, "", options, f"AS {query}").history.append(operation)
        return NOTHING

    @on(rf"ALTER TABLE {NAME} ADD COLUMNS \((.*)\)")
    def add_columns(self, _: str, name: str, columns: str) -> pa.Table:
        added = re.findall(rf"({PART}) (.+?)(?:, (?={PART} )(?![^<]*>)|$)", columns)
        mapped = self.table(name).mapped
        check_names([bare(column) for column, _ in added], mapped)
        nulls = ", ".join(f"CAST(NULL AS {ty}) AS {column}" for column, ty in added)
        options = f"TBLPROPERTIES ({MAPPING})" if mapped else ""
        query = f"AS SELECT *, {nulls} FROM {name}"
        self.build(self.key(name), "", options, query).history.append("ADD COLUMNS")
        return NOTHING

    @on(rf"ALTER TABLE {NAME} SET TBLPROPERTIES \((.*)\)")
    def set_properties(self, statement: str, name: str, properties: str) -> pa.Table:
        table = self.table(name)
        table.mapped |= properties == MAPPING
        self.sql(statement.replace(MAPPING, "'mapped' = 'true'"))
        table.catch_up()
        return NOTHING

    @on(rf"ALTER TABLE {NAME} RENAME TO {NAME}")
    def rename(self, _: str, name: str, to: str) -> pa.Table:
        table, old, new = self.table(name), self.key(name), self.key(to)
        if new in self.tables or new in self.views:
            raise Refused("TABLE_OR_VIEW_ALREADY_EXISTS", f"{to} already exists.")
        self.sql(f"DROP TABLE {spelt(old)}")
        self.sql(f"CREATE TABLE {spelt(new)} USING DELTA LOCATION '{table.folder}'")
        table.catch_up()
        self.tables[new] = self.tables.pop(old)
        if old in self.grants:
            self.grants[new] = self.grants.pop(old)
        return NOTHING

    @on(rf"OPTIMIZE {NAME}")
    def optimize(self, _: str, name: str) -> pa.Table:
        self.table(name).history.append("OPTIMIZE")
        return NOTHING

    def define(self, name: str, query: str, mode: str) -> None:
        schema = self.sql(f"SELECT * FROM ({query}\n) AS defined LIMIT 0").schema
        self.sql(f"CREATE OR REPLACE VIEW {name} AS {query}")
        self.views[self.key(name)] = View(query, mode, schema)

    def view(self, name: str) -> View:
        if self.key(name) not in self.views:
            raise Refused("TABLE_OR_VIEW_NOT_FOUND", f"{name} cannot be found.")
        return self.views[self.key(name)]

    @on(rf"CREATE (OR REPLACE )?VIEW {NAME} (WITH SCHEMA EVOLUTION )?AS\b\s*(.*)")
    def create_view(
        self, _: str, replace: str, name: str, evolves: str, query: str
    ) -> pa.Table:
        if evolves:
            self.needs_recent_runtime("WITH")
        if self.key(name) in self.tables:
            raise Refused("EXPECT_VIEW_NOT_TABLE", f"{name} is a table.")
        if self.key(name) in self.views and not replace:
            raise Refused("TABLE_OR_VIEW_ALREADY_EXISTS", f"{name} already exists.")
        self.define(name, query, "EVOLUTION" if evolves else "COMPENSATION")
        self.grants.pop(self.key(name), None)
        return NOTHING

    @on(rf"ALTER VIEW {NAME} AS\b\s*(.*)")
    def alter_view(self, _: str, name: str, query: str) -> pa.Table:
        self.define(name, query, self.view(name).mode)
        return NOTHING

    @on(rf"ALTER VIEW {NAME} WITH SCHEMA EVOLUTION")
    def evolve_view(self, _: str, name: str) -> pa.Table:
        self.needs_recent_runtime("WITH")
        self.view(name).mode = "EVOLUTION"
        return NOTHING

    @on(rf"GRANT SELECT ON (?:TABLE|VIEW) {NAME} TO ({PART})")
    def grant(self, _: str, name: str, principal: str) -> pa.Table:
        self.grants.setdefault(self.key(name), set()).add(bare(principal))
        return NOTHING

    @on(rf"SHOW GRANTS ON (?:TABLE|VIEW) {NAME}")
    def show_grants(self, _: str, name: str) -> pa.Table:
        given = sorted(self.grants.get(self.key(name), ()))
        return texts(
            Principal=given,
            ActionType=["SELECT"] * len(given),
            ObjectType=["TABLE"] * len(given),
        )

    @on(rf"DROP (TABLE|VIEW) (IF EXISTS )?{NAME}")
    def drop(self, statement: str, what: str, if_exists: str, name: str) -> pa.Table:
        key = self.key(name)
        if key in (self.views if what.upper() == "TABLE" else self.tables):
            raise Refused("WRONG_COMMAND_FOR_OBJECT_TYPE", f"{name} is no {what}.")
        if key in self.views or key in self.tables or not if_exists:
            self.sql(statement)
        self.views.pop(key, None)
        self.grants.pop(key, None)
        if table := self.tables.pop(key, None):
            shutil.rmtree(table.folder)
        return NOTHING

    @on(rf"COPY INTO {NAME} FROM \((SELECT .* FROM) '(.*?)'\) FILEFORMAT = PARQUET .*")
    def copy(self, _: str, name: str, select: str, path: str) -> pa.Table:
        return self.write(
            f"INSERT INTO {name} {select} parquet.`{self.root}{path}/`", name
        )

    @on(rf"INSERT INTO {NAME} \(({PART}(?:,\s*{PART})*)\) (.*)")
    def insert(self, _: str, name: str, columns: str, rows: str) -> pa.Table:
        """Sail wants a value for every column."""
        given = [bare(column).lower() for column in re.findall(PART, columns)]
        stored = [column.lower() for column in self.table(name).schema.names]
        if unknown := set(given) - set(stored):
            raise Refused("UNRESOLVED_COLUMN", f"{unknown} cannot be resolved.")
        types = self.table(name).schema.types
        if given == stored and rows.startswith("VALUES") and "named_struct(" in rows:
            rows = " UNION ALL ".join(typed(row, types) for row in parts(rows[6:]))
            # One file: Sail reads a file of one row from its statistics, which round.
            rows = f"SELECT * FROM ({rows}) LIMIT 1000000"
        if given != stored:
            values = (f"c{given.index(c)}" if c in given else "NULL" for c in stored)
            values = (f"{value} AS d{at}" for at, value in enumerate(values))
            names = ", ".join(f"c{at}" for at in range(len(given)))
            rows = f"SELECT {', '.join(values)} FROM ({rows}) AS given({names})"
        return self.write(f"INSERT INTO {name} {rows}", name)

    @on(rf"(?:INSERT INTO|UPDATE|DELETE FROM|MERGE INTO) {NAME}(?:\s.*)?")
    def write(self, statement: str, name: str) -> pa.Table:
        table = self.table(name)
        rows = self.sql(statement)[0][0].as_py()
        metrics, counts = table.catch_up(), {}
        # Sail's own count includes the rows that it only copied to a new file.
        match statement.split()[0].upper():
            case "MERGE":
                for change in ("Updated", "Deleted", "Inserted"):
                    count = metrics.get(f"numTargetRows{change}", 0)
                    counts[f"num_{change.lower()}_rows"] = count
                rows = sum(counts.values())
            case "UPDATE":
                rows = metrics.get("numUpdatedRows", rows)
            case "DELETE":
                rows = metrics.get("numDeletedRows", rows)
        return pa.Table.from_pylist([{"num_affected_rows": rows} | counts])
