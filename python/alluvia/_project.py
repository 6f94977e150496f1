"""A project, from which most calls start."""

import json
import os
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from pathlib import Path

from . import _call
from ._adapter import Adapter
from ._call import Names, OnEvent, chosen, listed
from ._decode import decode
from ._errors import PlanError, VerifyError, error_of, is_unsound, usage
from ._native import QueryResult
from .results import ModelInfo, ModelPlan, ModelStatus, RunReport, Verification


class Project:
    """The nearest project at or above `path`. The other arguments are the command's flags of the same names.

    Opening checks the files and reaches no server. Each call reads them again, and holds no connection once it
    returns. So a project may be shared between threads, and pickled.

    `select` and `exclude` take one selector or several, such as `"+orders"` or `["tag:hourly", "stg_*"]`. `on_event`
    is called on the caller's thread, with each event that `--json` would print.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] = ".",
        *,
        target: str | None = None,
        vars: Mapping[str, object] | None = None,
        profile: str | None = None,
        profiles_dir: str | os.PathLike[str] | None = None,
        lock_timeout: float | None = None,
    ) -> None:
        self._opening: dict[str, object] = {
            "path": path,
            "target": target,
            "vars": None if vars is None else json.dumps(dict(vars), ensure_ascii=False, default=_variable),
            "profile": profile,
            "profiles_dir": None if profiles_dir is None else os.path.abspath(profiles_dir),
            "lock_timeout": lock_timeout,
        }
        opened = _call.execute("open", self._opening)
        self._root, self._name = Path(opened["root"]), str(opened["name"])
        self._opening["path"] = self._root

    @property
    def root(self) -> Path:
        """The project's folder."""
        return self._root

    @property
    def name(self) -> str:
        """The project's name."""
        return self._name

    def __repr__(self) -> str:
        return f"Project({str(self._root)!r})"

    def run(
        self,
        select: Names | None = None,
        *,
        exclude: Names = (),
        full_refresh: bool = False,
        start: str | date | None = None,
        end: str | date | None = None,
        threads: int | None = None,
        fail_fast: bool = False,
        adopt: bool = False,
        allow_deletes: bool = False,
        on_event: OnEvent | None = None,
    ) -> RunReport:
        """Brings the models' tables up to date. Raises `RunError` unless every model succeeds."""
        arguments = self._selecting(select, exclude) | {
            "full_refresh": full_refresh,
            "start": start.isoformat() if isinstance(start, date) else start,
            "end": end.isoformat() if isinstance(end, date) else end,
            "threads": threads,
            "fail_fast": fail_fast,
            "adopt": adopt,
            "allow_deletes": allow_deletes,
        }
        return _call.run("run", arguments, on_event)

    def build(
        self,
        select: Names | None = None,
        *,
        exclude: Names = (),
        full_refresh: bool = False,
        threads: int | None = None,
        fail_fast: bool = False,
        adopt: bool = False,
        allow_deletes: bool = False,
        on_event: OnEvent | None = None,
    ) -> RunReport:
        """As `run`, with seeds, snapshots and tests too. A test that fails also raises `RunError`."""
        arguments = self._selecting(select, exclude) | {
            "full_refresh": full_refresh,
            "threads": threads,
            "fail_fast": fail_fast,
            "adopt": adopt,
            "allow_deletes": allow_deletes,
        }
        return _call.run("build", arguments, on_event)

    def plan(
        self,
        select: Names | None = None,
        *,
        exclude: Names = (),
        full_refresh: bool = False,
        rows: bool = False,
        statements: bool = False,
        on_event: OnEvent | None = None,
    ) -> list[ModelPlan]:
        """Says what a run would do. Raises `PlanError` if a model would fail.

        `rows` runs each query to count the rows that would change, and `statements` gives the SQL.
        """
        arguments = self._selecting(select, exclude) | {
            "full_refresh": full_refresh,
            "rows": rows,
            "statements": statements,
        }
        plans = decode(list[ModelPlan], _call.execute("plan", arguments, on_event))
        if any(plan.error for plan in plans):
            raise PlanError(plans)
        return plans

    def verify(
        self,
        select: Names | None = None,
        *,
        exclude: Names = (),
        where: str | None = None,
        ignore_columns: Names = (),
        repair: bool = False,
        delete_extra: bool = False,
        on_event: OnEvent | None = None,
    ) -> list[Verification]:
        """Compares each table with a full rebuild. Raises `VerifyError` if one differs, after any `repair`."""
        if delete_extra and not repair:
            raise usage("`delete_extra` is part of a repair", "pass `repair=True` too")
        arguments = self._selecting(select, exclude) | {
            "where": where,
            "ignore_columns": listed(ignore_columns),
            "repair": repair,
            "delete_extra": delete_extra,
        }
        found = decode(list[Verification], _call.execute("verify", arguments, on_event))
        if any(map(is_unsound, found)):
            raise VerifyError(found)
        return found

    def status(self, select: Names | None = None, *, exclude: Names = ()) -> list[ModelStatus]:
        """Gives each model's table, state and latest run. Raises `Error` if a ledger cannot be read."""
        models = decode(list[ModelStatus], _call.execute("status", self._selecting(select, exclude)))
        for model in models:
            if model.error:
                raise error_of(model.error)
        return models

    def models(self, select: Names | None = None, *, exclude: Names = ()) -> list[ModelInfo]:
        """Gives the models' definitions, each after those that it reads."""
        return decode(list[ModelInfo], _call.execute("models", self._selecting(select, exclude)))

    def query(self, sql: str, *, connector: str | None = None) -> QueryResult:
        """Runs a statement or a script, and gives the last statement's rows as Arrow data."""
        return _call.query(self._opening | {"sql": sql, "connector": connector})

    def adapter(self, connector: str | None = None) -> Adapter:
        """Gives what takes snapshots on this connector, or on the default one."""
        return Adapter(self._opening | {"connector": connector})

    def _selecting(self, select: Names | None, exclude: Names) -> dict[str, object]:
        return self._opening | {"select": chosen("select", select), "exclude": listed(exclude)}


def _variable(value: object) -> str:
    if isinstance(value, date | Decimal | Path):
        return str(value)
    raise TypeError(f"`vars` cannot hold a {type(value).__name__}")
