"""Carries a call to the native module, and its events, result and errors back."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import _native
from ._decode import decode
from ._errors import RunError, error_of, placed, usage
from .results import Failure, Notice, RunReport

Names = str | Sequence[str]
OnEvent = Callable[[dict[str, Any]], object]

# The folder is laid out as a release is, so the command finds its adapters and their index by itself.
COMMAND = Path(__file__).parent / "_release" / "bin" / "alluvia"
_native.search_as(COMMAND)

_log = logging.getLogger("alluvia")


def execute(command: str, arguments: dict[str, object], on_event: OnEvent | None = None) -> Any:
    with _translated():
        return json.loads(_native.execute(command, arguments | {"courier": COMMAND}, _listener(on_event)))


def run(command: str, arguments: dict[str, object], on_event: OnEvent | None) -> RunReport:
    ended = execute(command, arguments, on_event)
    report = decode(RunReport, ended["report"])
    if not ended["succeeded"]:
        raise RunError(report)
    return report


def query(arguments: dict[str, object]) -> _native.QueryResult:
    with _translated():
        return _native.query(arguments, _listener(None))


def listed(names: Names) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def chosen(argument: str, names: Names | None) -> Sequence[str] | None:
    """None means everything. A list that a program has left empty must not mean the same."""
    if names is not None and (not names or "" in listed(names)):
        raise usage(f"`{argument}` is empty", "leave it out to take everything")
    return None if names is None else listed(names)


def warn(model: str | None, notice: Notice) -> None:
    _log.warning("%s%s", f"{model}: " if model else "", placed(notice.message, notice.location))


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except _native.Failed as failed:
        raise error_of(decode(Failure, json.loads(failed.args[0]))) from None


def _listener(on_event: OnEvent | None) -> Callable[[str], None]:
    if on_event is not None and not callable(on_event):
        raise TypeError("`on_event` must be a function")

    def hear(text: str) -> None:
        event = json.loads(text)
        if event["event"] == "warning":
            warn(event["model"], decode(Notice, event["warning"]))
        elif event["event"] == "waiting":
            warn(event["model"], Notice(message=f"waiting: {event['message']}", location=None))
        if on_event is not None:
            on_event(event)

    return hear
