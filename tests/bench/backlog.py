"""W9: a long backlog of changes in Postgres's log."""

from changes import Mix, change
from copiers import Mirror
from limits import LogLimit
from measure import race
from rig import Rig
from source import fresh_source

MIXES = {
    "orders": Mix(inserts=80, updates=80, deletes=40),
    "lineitem": Mix(inserts=320, updates=320, deletes=160),
}


def drain_log(rig: Rig) -> None:
    transactions = max(1, round(rig.scale * 1000))
    changes = transactions * sum(mix.rows for mix in MIXES.values())
    with fresh_source(rig) as source:
        limit, mirror = LogLimit(source), Mirror(source, "w9", "log")
        mirror.copy()
        entrants = [mirror.again()]
        if not rig.alone:
            entrants.append(limit.entrant())

        def begin_round(number: int) -> None:
            limit.mark(mirror.slot())
            change(source, MIXES, transactions, number)

        title = f"W9: a backlog of {changes:,} changes"
        race(title, entrants, rig.rounds, source.digest, begin_round)
        mirror.drop_slot()
