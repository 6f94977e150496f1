"""Snapshots with no model file, as KelpMesh's Python API takes them."""

from typing import Literal

from . import _call
from ._call import Names, listed
from ._decode import decode
from ._errors import usage
from .results import ModelReport


class Adapter:
    """One connector of a project. `Project.adapter` makes it."""

    def __init__(self, _opening: dict[str, object], /) -> None:
        self._opening = _opening

    def execute_snapshot(
        self,
        sql: str,
        table_name: str,
        unique_key: Names,
        strategy: Literal["timestamp", "check"] = "timestamp",
        updated_at_col: str | None = None,
        check_cols: Names | None = None,
        *,
        invalidate_hard_deletes: bool = False,
    ) -> ModelReport:
        """Records the query's present rows as versions in `table_name`, which may be `schema.name`.

        A row has changed when its `updated_at_col` advances, or under `check` when any of `check_cols` differs. They
        default to `updated_at` and to all columns. If the call gives both, and the query lacks a column that the
        strategy goes by, all columns are compared, with a warning. A call that fails changes nothing.
        """
        if strategy not in ("timestamp", "check"):
            raise usage(f"there is no strategy {strategy!r}", 'write "timestamp" or "check"')
        *schema, table = table_name.split(".")
        if len(schema) > 1 or not all([*schema, table]):
            raise usage(f"{table_name!r} is no table's name", "write NAME or SCHEMA.NAME")
        arguments = self._opening | {
            "sql": sql,
            "schema": schema[0] if schema else None,
            "table_name": table,
            "unique_key": listed(unique_key),
            "strategy": strategy,
            "updated_at_col": updated_at_col,
            "check_cols": listed(check_cols or ()),
            "invalidate_hard_deletes": invalidate_hard_deletes,
        }
        report = decode(ModelReport, _call.execute("snapshot", arguments))
        for notice in report.warnings:
            _call.warn(report.model, notice)
        return report
