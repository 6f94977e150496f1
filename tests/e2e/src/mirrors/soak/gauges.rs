//! What a watch uses of its machine, its source and its ledger, and how much of each it may.

use std::path::Path;
use std::time::{Duration, Instant};

use super::super::rig::Rig;
use crate::harness::Project;

/// Those of the process are the greatest that were seen in a calm stretch, and the others are read at its end.
#[derive(Debug, Default)]
pub(super) struct Gauges {
    resident_mb: u64,
    open_files: u64,
    threads: u64,
    source_sessions: u64,
    slots: u64,
    written_log_mb: u64,
    held_log_mb: u64,
    warehouse_mb: u64,
    /// In the watch's `TMPDIR`.
    temporary_files: u64,
    /// In its data folder, apart from the feeds of the last minutes' runs.
    kept_files: u64,
    heads: u64,
    running: u64,
    history: u64,
    details: u64,
    changes: u64,
}

fn numbers<const N: usize>(row: &str) -> [u64; N] {
    Vec::from_iter(row.split('|').map(|it| it.parse().expect(row))).try_into().expect(row)
}

fn status(process: &Path, name: &str) -> u64 {
    let status = std::fs::read_to_string(process.join("status")).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(name)).expect("the watch lives");
    value.split_whitespace().next().unwrap().parse().unwrap()
}

impl Gauges {
    pub(super) fn read(rig: &Rig, reader: &Project, watch: u32, calm_until: Instant) -> Self {
        let (mut it, process) = (Self::default(), Path::new("/proc").join(watch.to_string()));
        let until = calm_until.max(Instant::now() + Duration::from_millis(300));
        while Instant::now() < until {
            it.resident_mb = it.resident_mb.max(status(&process, "VmRSS:") >> 10);
            it.threads = it.threads.max(status(&process, "Threads:"));
            it.open_files =
                it.open_files.max(process.join("fd").read_dir().unwrap().count() as u64);
            std::thread::sleep(Duration::from_millis(50));
        }
        [it.source_sessions, it.slots, it.written_log_mb, it.held_log_mb] = numbers(&rig.sql(
            "SELECT (SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()), count(*),
                    div(pg_current_wal_lsn() - '0/0', 1048576), div(max(pg_current_wal_lsn() - restart_lsn), 1048576)
             FROM pg_replication_slots",
        ));
        it.warehouse_mb = rig.project.path("warehouse.duckdb").metadata().unwrap().len() >> 20;
        it.temporary_files = rig.project.path("tmp").read_dir().unwrap().count() as u64;
        it.kept_files = count_kept(&rig.project.home());
        it.read_ledger(reader);
        it
    }

    fn read_ledger(&mut self, reader: &Project) {
        let tables = reader.rows("SELECT table_name FROM information_schema.tables");
        let count = |table: &str| format!("(SELECT count(*) FROM _alluvia.{table})");
        let records = tables.iter().filter(|table| table.starts_with("changes_"));
        let changes = Vec::from_iter(records.map(|table| count(table))).join(" + ");
        let counts = ["models", "running", "history", "history_details"].map(count).join(", ");
        let row = reader.rows(&format!("SELECT {counts}, {changes}")).concat();
        [self.heads, self.running, self.history, self.details, self.changes] = numbers(&row);
    }
}

fn count_kept(folder: &Path) -> u64 {
    let count = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(found) if found.is_dir() => count_kept(&entry.path()),
        Ok(found) if folder.ends_with("runs") => {
            u64::from(found.modified().unwrap().elapsed().is_ok_and(|age| age.as_secs() > 120))
        }
        found => u64::from(found.is_ok()),
    };
    folder.read_dir().unwrap().flatten().map(count).sum()
}

/// No bound depends on the length of the soak.
pub(super) fn assert_bounded(samples: &[Gauges]) {
    let cores = std::thread::available_parallelism().unwrap().get() as u64;
    for it in samples {
        for (name, value, most) in [
            ("memory", it.resident_mb, 1000),
            ("open files", it.open_files, 100),
            ("threads", it.threads, 60 + 2 * cores),
            ("sessions", it.source_sessions, 20),
            ("slots", it.slots, 2),
            ("held log", it.held_log_mb, 64),
            ("the warehouse", it.warehouse_mb, 64),
            ("temporary files", it.temporary_files, 0),
            ("kept files", it.kept_files, 0),
            ("heads", it.heads, 8),
            ("running", it.running, 20),
            ("history", it.history, 100),
            ("details", it.details, 100),
            ("change records", it.changes, 1000),
        ] {
            assert!(value <= most, "{name}: {value} is over {most} in {it:?}");
        }
    }
    // A slow leak stays below any fixed bound, so the end is also compared with the time after the warming up.
    if samples.len() >= 16 {
        let quarters = Vec::from_iter(samples.chunks(samples.len() / 4));
        let growth = |gauge: fn(&Gauges) -> u64| {
            let [early, late] = [1, 3].map(|at| quarters[at].iter().map(gauge).max().unwrap());
            late.saturating_sub(early)
        };
        assert!(growth(|it| it.resident_mb) <= 40, "memory grows");
        assert!(growth(|it| it.open_files) <= 8, "open files grow");
    }
}
