"""What the calls return. Each field has the name and the value that it has in the command's `--json`.

Later versions may add fields, and values of those that hold a word, such as `kind`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Location:
    """A place in a file, whose `path` starts at the project's folder."""

    path: str
    line: int | None


@dataclass(frozen=True, kw_only=True)
class Failure:
    """The error of a model, a test or a hook."""

    kind: str
    message: str
    location: Location | None = None
    hint: str | None = None
    statement: str | None = None
    code: str | None = None


@dataclass(frozen=True, kw_only=True)
class Notice:
    """A warning, which stopped nothing."""

    message: str
    location: Location | None


@dataclass(frozen=True, kw_only=True)
class RowCounts:
    """Numbers of rows. In a snapshot, `updated` counts the versions that were closed."""

    read: int
    inserted: int
    updated: int
    deleted: int
    rejected: int = 0


@dataclass(frozen=True, kw_only=True)
class PartitionCounts:
    """Numbers of partitions."""

    listed: int
    succeeded: int
    failed: int


@dataclass(frozen=True, kw_only=True)
class BatchCounts:
    """Numbers of time batches."""

    succeeded: int
    failed: int


@dataclass(frozen=True, kw_only=True)
class ExportCounts:
    """Numbers of an export's files."""

    files: int
    written: int
    removed: int


@dataclass(frozen=True, kw_only=True)
class ModelReport:
    """What a run did to one model."""

    model: str
    outcome: str
    kind: str | None
    reason: str | None
    rows: RowCounts
    partitions: PartitionCounts | None
    batches: BatchCounts | None
    export: ExportCounts | None
    keys: int | None
    may_be_stale: str | None
    state: dict[str, Any] | None
    usage: dict[str, int]
    seconds: float
    phases: dict[str, float]
    warnings: list[Notice]
    error: Failure | None


@dataclass(frozen=True, kw_only=True)
class TestResult:
    """How a test of a build ended, with some of the rows that offend it."""

    name: str
    model: str | None
    outcome: str
    rows: list[dict[str, Any]]
    error: Failure | None
    id: str | None
    failures: int | None


@dataclass(frozen=True, kw_only=True)
class HookReport:
    """How a hook at the start or the end of a run ended."""

    name: str
    outcome: str
    seconds: float
    error: Failure | None


@dataclass(frozen=True, kw_only=True)
class Publication:
    """What became of the copy that a connector's `publish` asks for."""

    connector: str
    path: str
    replaced: bool
    seconds: float
    error: Failure | None


@dataclass(frozen=True, kw_only=True)
class RunReport:
    """What a run, a build or a copy did. Its models come in dependency order."""

    run_id: str
    models: list[ModelReport]
    tests: list[TestResult]
    hooks: list[HookReport]
    published: list[Publication]
    seconds: float
    interrupted: bool


@dataclass(frozen=True, kw_only=True)
class DuePartitions:
    """The partitions that a run would take, of all that are `listed`."""

    listed: int
    new: int
    changed: int
    failed: int


@dataclass(frozen=True, kw_only=True)
class DueBatches:
    """The time batches that a run would take."""

    missing: int
    open: int
    failed: int
    again: int


@dataclass(frozen=True, kw_only=True)
class SchemaChange:
    """How a query's columns differ from its table's."""

    added: list[str]
    discarded: list[str]
    missing: list[str]
    widened: list[str]


@dataclass(frozen=True, kw_only=True)
class Statement:
    """A statement that a run would send."""

    connector: str
    sql: str


@dataclass(frozen=True, kw_only=True)
class ModelPlan:
    """What a run would do to one model, and why."""

    model: str
    outcome: str
    kind: str | None
    reason: str | None
    method: str | None
    changed: list[str]
    diff: str | None
    state: dict[str, Any] | None
    watermark: Any
    partitions: DuePartitions | None
    batches: DueBatches | None
    keys: int | None
    rows: RowCounts | None
    schema_change: SchemaChange | None
    caveats: list[str]
    statements: list[Statement]
    warnings: list[Notice]
    error: Failure | None


@dataclass(frozen=True, kw_only=True)
class Drift:
    """The rows that differ in one way from a rebuild's, with a few of them."""

    count: int
    samples: list[dict[str, Any]]


@dataclass(frozen=True, kw_only=True)
class Verification:
    """How one model's table compares with a full rebuild."""

    model: str
    verdict: str
    missing: Drift
    different: Drift
    extra: Drift
    repaired: RowCounts | None
    ignored_columns: list[str]
    seconds: float
    warnings: list[Notice]
    error: Failure | None


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """A model, as its file defines it."""

    model: str
    location: Location
    materialized: str
    strategy: str | None
    connector: str
    output_connector: str
    partitioned: bool
    tags: list[str]
    depends_on: list[str]


@dataclass(frozen=True, kw_only=True)
class BatchRange:
    """Neighbouring time batches that stand alike."""

    start: str
    end: str
    batches: int
    standing: str


@dataclass(frozen=True, kw_only=True)
class BatchStatus:
    """Where a model's time batches stand."""

    size: str
    ranges: list[BatchRange]


@dataclass(frozen=True, kw_only=True)
class LogUse:
    """How much of its source's log a mirror holds."""

    slot: str
    held_bytes: int


@dataclass(frozen=True, kw_only=True)
class MirrorStatus:
    """Where a mirrored table comes from, and how."""

    name: str
    source: str
    method: str
    log: LogUse | None


@dataclass(frozen=True, kw_only=True)
class ModelFreshness:
    """How a model stands against its `freshness`."""

    stale: bool
    max_age_seconds: float
    column: str | None
    as_of: str | None
    age_seconds: float | None


@dataclass(frozen=True, kw_only=True)
class HistoryEntry:
    """One past run of one model."""

    run_id: str
    model: str
    started_at: str
    seconds: float
    outcome: str
    kind: str | None
    rows: RowCounts
    error: str | None


@dataclass(frozen=True, kw_only=True)
class ModelStatus(ModelInfo):
    """A model, with its table, its state and its latest run."""

    table: str | None
    exists: bool
    changed: list[str]
    state: dict[str, Any] | None
    watermark: Any
    partitions: PartitionCounts | None
    batches: BatchStatus | None
    rests_on: str | None
    may_be_stale: str | None
    mirror: MirrorStatus | None
    freshness: ModelFreshness | None
    last_run: HistoryEntry | None
    error: Failure | None
    warnings: list[Notice]
