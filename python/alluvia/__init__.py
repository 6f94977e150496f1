"""Alluvia keeps warehouse tables up to date by processing only what changed.

>>> import alluvia
>>> alluvia.copy("postgres://app@db.internal/shop", "shop.duckdb")
>>> alluvia.Project("analytics").run("+orders")
"""

from . import results
from ._adapter import Adapter
from ._copy import copy
from ._errors import Error, PlanError, ProjectError, RunError, UsageError, VerifyError
from ._native import QueryResult, __version__
from ._project import Project

__all__ = [
    "Adapter",
    "Error",
    "PlanError",
    "Project",
    "ProjectError",
    "QueryResult",
    "RunError",
    "UsageError",
    "VerifyError",
    "__version__",
    "copy",
    "results",
]

# Tracebacks and pickles then name each class as its users do.
for _class in (Adapter, Error, PlanError, Project, ProjectError, RunError, UsageError, VerifyError):
    _class.__module__ = __name__
