"""W7: the first copy of a whole schema."""

from copiers import Mirror, dlt, extension
from limits import ScanLimit
from measure import race
from rig import Rig, fresh
from source import fresh_source


def copy_schema(rig: Rig) -> None:
    with fresh_source(rig) as source:
        mirrors = [Mirror(source, f"w7-{sync}", sync) for sync in rig.syncs]
        entrants = [m.from_nothing(f"Alluvia, {m.sync}") for m in mirrors]
        if not rig.alone:
            folder = fresh(rig.folder / "w7", {})
            entrants.append(extension(source, folder / "extension.duckdb"))
            loaded = Mirror(source, "w7-limit", "scan")
            loaded.copy()
            limit = ScanLimit(source).of_all_rows(source.columns, loaded.project)
            entrants.append(limit)
            if not rig.quick:
                entrants.append(dlt(source, folder / "dlt"))
        race("W7: the first copy of a schema", entrants, rig.rounds, source.digest)
        for mirror in mirrors:
            mirror.drop_slot()
