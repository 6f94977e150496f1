//! A watch follows pgbench into DuckDB, while the source restarts, connections are cut and the disk fills. It catches
//! up after each fault, uses no more as time goes by, and ends with the source's rows.
//!
//! By default it meets each fault once. `ALLUVIA_SOAK_MINUTES=30` goes on for that long, and `ALLUVIA_SEED` sets the
//! seed. With `--nocapture`, it prints what it measured after each fault.

mod gauges;

use std::process::Command;
use std::time::{Duration, Instant};

use alluvia_test_servers::{Ending, Fault, Postgres, Proxy};
use fastrand::Rng;

use self::gauges::{Gauges, assert_bounded};
use super::rig::{LOGICAL, Rig, SyncKind};
use crate::harness::{Engine, Output, Process, Project, setting, wait_until};
use crate::readers::reader_of;

/// Each follower's name, its `follow`, and its query, in which `{app}` is the schema of pgbench's tables.
const MARTS: [(&str, &str, &str); 2] = [
    (
        "by_hundred",
        "{key: hundred, inputs: {app.pgbench_accounts: aid - aid % 100}}",
        "SELECT aid - aid % 100 AS hundred, sum(abalance)::bigint AS amount FROM {app}.pgbench_accounts GROUP BY 1",
    ),
    (
        "by_teller",
        "{key: tid, inputs: {app.pgbench_tellers: tid, app.pgbench_history: tid}}",
        "SELECT t.tid, t.tbalance, count(h.tid) AS transactions FROM {app}.pgbench_tellers t
           LEFT JOIN {app}.pgbench_history h ON h.tid = t.tid GROUP BY 1, 2",
    ),
];

const TOTALS: &str = "follow: true
sql: SELECT (SELECT sum(amount) FROM by_hundred)::bigint AS accounts, sum(tbalance)::bigint AS tellers,
  sum(transactions)::bigint AS transactions FROM by_teller";

#[derive(Clone, Copy, Debug)]
enum Trouble {
    Restart,
    Cut,
    LostReply,
    FullDisk,
}

#[test]
fn a_watch_outlasts_restarts_cuts_and_a_full_disk_within_bounds() {
    let length = Duration::from_secs(60 * setting("ALLUVIA_SOAK_MINUTES", 0));
    let mut soak = Soak::start(length.is_zero());
    let (began, mut samples) = (Instant::now(), Vec::new());
    while samples.is_empty() || began.elapsed() < length {
        for trouble in [Trouble::Cut, Trouble::FullDisk, Trouble::Restart, Trouble::LostReply] {
            soak.suffer(trouble);
            let position = soak.rig.position();
            soak.catch_up();
            soak.wait_for_release(&position);
            let calm = Instant::now() + length / 120;
            let gauges = Gauges::read(&soak.rig, &soak.reader, soak.watch.id(), calm);
            println!("{:4} s, {trouble:?}: {gauges:?}", began.elapsed().as_secs());
            samples.push(gauges);
        }
    }
    soak.finish();
    assert_bounded(&samples);
}

struct Soak {
    watch: Process,
    writers: Process,
    rig: Rig,
    /// It reads the published copy, so that only the watch ever opens, and recovers, the warehouse.
    reader: Project,
    proxy: Proxy,
    server: Postgres,
    rng: Rng,
}

fn start_writers(rig: &Rig) -> Process {
    Process::start(&mut rig.source.pgbench("--no-vacuum --client=2 --rate=50 --time=1000000"))
}

impl Soak {
    /// A short soak has few accounts, and waits for no failed model to rest.
    fn start(is_short: bool) -> Self {
        let server = Postgres::start(LOGICAL);
        let rig = Rig::on(&server, Engine::DuckDb, SyncKind::Log, "");
        Output::of(&mut rig.source.pgbench("--initialize --quiet --no-vacuum")).ok();
        if is_short {
            rig.sql("DELETE FROM pgbench_accounts WHERE aid % 10 <> 0");
            rig.project.append(super::rig::MIRROR, "retry: {delay: 0}\n");
        }
        let (project, (proxy, proxied)) = (&rig.project, rig.source.behind_proxy());
        project.edit("alluvia.yaml", &rig.source.dsn(), &proxied.dsn());
        project.edit("alluvia.yaml", "driver: duckdb", "driver: duckdb, publish: copy.duckdb");
        for (name, follow, sql) in MARTS {
            project.model(name, &format!("follow: {follow}\nsql: {}", sql.replace("{app}", "app")));
        }
        project.model("totals", TOTALS);

        std::fs::create_dir(project.path("tmp")).unwrap();
        let rests = if is_short { ";short_rests=return" } else { "" };
        // Without the trap, a write past the limit on a file's size would end the process.
        let script = format!(
            "trap '' XFSZ; TMPDIR=tmp FAILPOINTS='short_history=return{rests}' \
             exec alluvia run --watch --interval 200ms --metrics 0"
        );
        let writers = start_writers(&rig);
        let mut watch = Process::start(project.program("/bin/sh").args(["-ec", &script]));
        watch.wait_for("published");
        let (reader, rng) =
            (reader_of(project, "copy.duckdb"), Rng::with_seed(setting("ALLUVIA_SEED", 1)));
        Self { watch, writers, rig, reader, proxy, server, rng }
    }

    /// Returns once the trouble has struck and is over.
    fn suffer(&mut self, trouble: Trouble) {
        std::thread::sleep(Duration::from_millis(self.rng.u64(..500)));
        match trouble {
            Trouble::Restart => {
                self.server.restart();
                self.writers = start_writers(&self.rig);
            }
            Trouble::Cut => {
                for ending in [Ending::Close, Ending::Reset] {
                    let bytes = self.rng.usize(..40_000);
                    self.strike(Fault::CutAfter { bytes, ending });
                }
            }
            Trouble::LostReply => {
                let text = self
                    .rng
                    .choice(["START_REPLICATION", "pg_export_snapshot", "SET TRANSACTION SNAPSHOT"])
                    .unwrap();
                self.strike(Fault::DropReplyTo { text: text.to_owned() });
            }
            Trouble::FullDisk => {
                // With some room, the write-ahead log takes a commit that the file then cannot.
                let (room, before) =
                    (self.rng.choice(["0", "20000", "100000"]).unwrap(), self.failed_runs());
                self.limit_files(room);
                wait_until("a round fails", || {
                    std::thread::sleep(Duration::from_millis(200));
                    self.failed_runs() > before
                });
                self.limit_files("unlimited");
            }
        }
    }

    fn strike(&self, fault: Fault) {
        let what = format!("{fault:?} strikes");
        self.proxy.inject(fault);
        wait_until(&what, || !self.proxy.is_armed());
    }

    /// A write past the limit fails as one to a full disk does, also in the watch's log and its temporary files.
    fn limit_files(&self, bytes: &str) {
        let arguments = [format!("--pid={}", self.watch.id()), format!("--fsize={bytes}:")];
        Output::of(Command::new("prlimit").args(arguments)).ok();
    }

    /// By the watch's metrics, since a full disk takes no log.
    fn failed_runs(&self) -> u64 {
        let said = self.watch.said();
        let url = said.split_whitespace().find(|word| word.ends_with("/metrics")).unwrap();
        let metrics = Output::of(Command::new("curl").args(["-sf", "--noproxy", "*", url])).ok();
        let count =
            |line: &str| line.strip_prefix("alluvia_runs_total{outcome=\"failed\"} ")?.parse().ok();
        metrics.stdout.lines().find_map(count).unwrap_or(0)
    }

    fn committed(&self) -> u64 {
        self.rig.sql("SELECT count(*) FROM pgbench_history").parse().unwrap()
    }

    /// Waits until the last mart has a transaction that is yet to come.
    fn catch_up(&self) {
        let committed = self.committed();
        self.wait_for_transactions(committed + 1);
    }

    fn wait_for_transactions(&self, least: u64) {
        wait_until("the watch has caught up", || {
            std::thread::sleep(Duration::from_millis(300));
            self.reader.rows("SELECT transactions FROM totals")[0].parse::<u64>().unwrap() >= least
        });
    }

    fn wait_for_release(&self, position: &str) {
        let is_past = format!(
            "SELECT confirmed_flush_lsn >= '{position}' FROM pg_replication_slots WHERE NOT temporary"
        );
        wait_until("the slot has been told", || {
            std::thread::sleep(Duration::from_millis(100));
            self.rig.sql(&is_past) == "t"
        });
    }

    /// Stops the writers, and compares what the watch alone has made with the source.
    fn finish(self) {
        self.writers.signal("KILL");
        let writers = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'";
        wait_until("the writers have gone", || self.rig.sql(writers) == "0");
        self.rig.sql(
            "BEGIN; DELETE FROM pgbench_accounts WHERE aid <= 7770 AND aid % 10 = 0;
             INSERT INTO pgbench_history (tid) VALUES (1); COMMIT",
        );
        self.wait_for_transactions(self.committed());
        self.watch.signal("TERM");
        let (rig, committed) = (&self.rig, self.committed());
        // The log has gone on after the full disk, and the exit code tells of the lines that were lost.
        let log = self.watch.finish().prints("777 deleted");
        assert_eq!(log.status.success(), !log.stderr.contains("cannot write the results"), "{log}");

        assert_eq!(rig.differences(&[]), "");
        let tables = rig.rows("SELECT table_name FROM information_schema.tables");
        assert!(!tables.iter().any(|table| table.starts_with("_alv_")), "{tables:?}");
        for (name, _, sql) in MARTS {
            let mut expected =
                Vec::from_iter(rig.sql(&sql.replace("{app}", "public")).lines().map(str::to_owned));
            expected.sort();
            assert_eq!(rig.project.table(name), expected, "{name}");
        }
        let sum = rig.sql("SELECT sum(tbalance) FROM pgbench_tellers");
        let accounts = rig.sql("SELECT sum(abalance) FROM pgbench_accounts");
        assert_eq!(rig.project.table("totals"), [format!("{accounts}|{sum}|{committed}")]);
        println!("{committed} transactions, and every table equals the source's");
    }
}
