"""W8: bringing a mirror up to date after a few changes, and after none."""

from functools import cache

from changes import UPDATES, Mix, change
from copiers import Mirror, dlt
from limits import LogLimit, ScanLimit
from measure import Entrant, race
from rig import Rig
from source import Database, fresh_source

TRANSACTIONS = 10


def a_thousandth(source: Database, table: str) -> Mix:
    each = max(1, source.count(table) // 1000 // TRANSACTIONS)
    return Mix(inserts=each, updates=each, deletes=each)


def compare(ours: Entrant, full: Entrant, limit: Entrant) -> None:
    line = f"{full.median() / ours.median():.1f} times as fast as the full copy"
    if limit.runs:
        line += f", in {ours.median() / limit.median():.2f} of its limit's time"
    print(f"  {ours.name}: {line}", flush=True)


def sync_again(rig: Rig) -> None:
    with fresh_source(rig) as source:
        scan_limit, log_limit = ScanLimit(source), LogLimit(source)
        mirrors = {sync: Mirror(source, f"w8-{sync}", sync) for sync in rig.syncs}
        for mirror in mirrors.values():
            mirror.copy()
        mixes = {table: a_thousandth(source, table) for table in UPDATES}
        # These do the same work whatever has changed, so only the first race has them.
        full = Mirror(source, "w8-full", "scan").from_nothing("Alluvia, full copy")
        rebuilders = [full]
        if not (rig.alone or rig.quick):
            rebuilders.append(dlt(source, rig.folder / "w8-dlt"))
            # This untimed run gives dlt something to replace.
            rebuilders[-1].run()
        # The source does not change after the first race.
        expected = cache(source.digest)

        def measure(title: str, changed: bool) -> None:
            def begin_round(number: int) -> None:
                scan_limit.mark()
                if "log" in mirrors:
                    log_limit.mark(mirrors["log"].slot())
                if changed:
                    change(source, mixes, TRANSACTIONS, number)

            ours = {sync: mirror.again() for sync, mirror in mirrors.items()}
            scan = scan_limit.of_changes(mixes) if changed else scan_limit.of_none()
            limits = {"scan": scan, "log": log_limit.entrant()}
            entrants = list(ours.values())
            if not rig.alone:
                entrants += [limits[sync] for sync in ours]
            if changed:
                entrants += rebuilders
            race(title, entrants, rig.rounds, expected, begin_round)
            for sync, entrant in ours.items():
                compare(entrant, full, limits[sync])

        measure("W8: a mirror after 0.1% each of inserts, updates and deletes", True)
        measure("W8: a mirror with nothing changed", False)
        for mirror in mirrors.values():
            mirror.drop_slot()
