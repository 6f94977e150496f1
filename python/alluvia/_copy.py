"""Copies of a database's tables, which need no project."""

import os
from typing import Literal

from . import _call
from ._call import Names, OnEvent, chosen, listed
from ._errors import usage
from ._project import Project
from .results import RunReport


def copy(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    *,
    tables: Names | None = None,
    exclude: Names = (),
    exclude_columns: Names = (),
    text_columns: Names = (),
    schema: str | None = None,
    sync: Literal["scan", "log"] = "scan",
    full_refresh: bool = False,
    adopt: bool = False,
    threads: int | None = None,
    project: Project | None = None,
    on_event: OnEvent | None = None,
) -> RunReport:
    """Copies a database's tables to another, or brings that copy up to date. Raises `RunError` if a table fails.

    Each side is a URL, a DuckDB file, or the name of a connector. Connectors are those of `project`, or else of the
    nearest one. The other arguments are the flags of `alluvia copy`.
    """
    if sync not in ("scan", "log"):
        raise usage(f"there is no sync {sync!r}", 'write "scan" or "log"')
    opening: dict[str, object] = project._opening if project else {"path": "."}
    arguments = opening | {
        "source": _side(source),
        "destination": _side(destination),
        "tables": chosen("tables", tables),
        "exclude_tables": listed(exclude),
        "exclude_columns": listed(exclude_columns),
        "text_columns": listed(text_columns),
        "schema": schema,
        "follows_log": sync == "log",
        "full_refresh": full_refresh,
        "adopt": adopt,
        "threads": threads,
    }
    return _call.run("copy", arguments, on_event)


def _side(side: str | os.PathLike[str]) -> str:
    """A path object is always a file, even if it looks like a connector's name."""
    return side if isinstance(side, str) else os.path.abspath(side)
