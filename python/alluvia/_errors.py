"""The exceptions, and the wording of their messages."""

from collections.abc import Sequence
from typing import Any

from .results import Failure, Location, ModelPlan, RunReport, Verification

_MOST_LISTED = 10


class Error(Exception):
    """A call failed. The attributes are the keys of an error in the command's `--json`."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(describe(failure))
        self.kind: str = failure.kind
        self.message: str = failure.message
        self.location: Location | None = failure.location
        self.hint: str | None = failure.hint
        self.statement: str | None = failure.statement
        self.code: str | None = failure.code

    # Orchestrators pickle a task's exception, and the default would call the constructor with the text alone.
    def __reduce__(self) -> tuple[Any, ...]:
        return Exception.__new__, (type(self), *self.args), self.__dict__


class UsageError(Error, ValueError):
    """The call's arguments make no sense. Nothing ran."""


class ProjectError(Error):
    """The project's files are wrong."""


class RunError(Error):
    """A model did not succeed, or a test, a hook or `publish` failed. The models that did succeed are committed."""

    def __init__(self, report: RunReport) -> None:
        faults = [
            (it.model, it.error or Failure(kind="refused", message=f"{it.outcome}: {it.reason}"))
            for it in report.models
            if it.outcome not in ("succeeded", "skipped")
        ]
        faults += [
            (it.name, it.error or Failure(kind="data", message="the test failed"))
            for it in report.tests
            if it.outcome == "failed"
        ]
        faults += [(it.name, it.error) for it in report.hooks if it.error]
        faults += [("publish", it.error) for it in report.published if it.error]
        skipped = [
            (it.model, Failure(kind="refused", message=f"skipped: {it.reason}"))
            for it in report.models
            if it.outcome == "skipped"
        ]
        _summarize(self, "the run failed", faults + skipped)
        self.report: RunReport = report


class PlanError(Error):
    """A model would fail. The report has the plans of all the models."""

    def __init__(self, report: list[ModelPlan]) -> None:
        _summarize(self, "a run would fail", [(it.model, it.error) for it in report if it.error])
        self.report: list[ModelPlan] = report


class VerifyError(Error):
    """A table differs from its rebuild, or could not be compared. The report has all the models."""

    def __init__(self, report: list[Verification]) -> None:
        faults = [(it.model, it.error or _drift(it)) for it in report if is_unsound(it)]
        _summarize(self, "the verification failed", faults)
        self.report: list[Verification] = report


def is_unsound(found: Verification) -> bool:
    return found.verdict in ("drifted", "failed")


def error_of(failure: Failure) -> Error:
    return {"usage": UsageError, "project": ProjectError}.get(failure.kind, Error)(failure)


def usage(message: str, hint: str | None = None) -> UsageError:
    return UsageError(Failure(kind="usage", message=message, hint=hint))


def placed(message: str, location: Location | None) -> str:
    if location is None or not location.path:
        return message
    return f"{location.path}{f':{location.line}' if location.line else ''}: {message}"


def describe(failure: Failure) -> str:
    return placed(failure.message, failure.location) + (f"\nhint: {failure.hint}" if failure.hint else "")


def _drift(found: Verification) -> Failure:
    counts = f"{found.missing.count} missing, {found.different.count} different and {found.extra.count} extra"
    return Failure(kind="data", message=f"the table has drifted, with {counts} rows")


def _summarize(error: Error, heading: str, faults: Sequence[tuple[str, Failure]]) -> None:
    """Gives `error` the attributes of the first fault, and a text that lists them all."""
    Error.__init__(error, faults[0][1] if faults else Failure(kind="refused", message=heading))
    lines = [f"{name}: {describe(failure)}".replace("\n", "\n    ") for name, failure in faults[:_MOST_LISTED]]
    if len(faults) > _MOST_LISTED:
        lines.append(f"and {len(faults) - _MOST_LISTED} more")
    error.args = ("\n  ".join([heading, *lines]),)
