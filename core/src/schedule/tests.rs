//! Tests the scheduler with a fake clock and real project files.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tempfile::TempDir;

use super::timetable::{Due, LastRuns};
use super::{ScheduleEvent, World, run_loop};
use crate::{OpenOptions, Project, Result};

struct Fake {
    folder: TempDir,
    now: Timestamp,
    end: Timestamp,
    /// How long each model takes, if not seven seconds.
    takes: HashMap<&'static str, Duration>,
    busy: HashSet<String>,
    ends: HashMap<String, Timestamp>,
    history: HashMap<&'static str, LastRuns>,
    /// Files to write, each once its time has come.
    edits: Vec<(Timestamp, &'static str, &'static str)>,
    /// Each run is logged as `01-31 10:00 a b!`, where `!` marks a full refresh.
    log: Vec<String>,
}

fn at(time: &str) -> Timestamp {
    format!("2026-{}:00Z", time.replace(' ', "T")).parse().unwrap()
}

impl Fake {
    /// Every model has just run when the clock starts.
    fn new(from: &str, to: &str, models: &[(&'static str, &str)]) -> Self {
        let ran = LastRuns { usual: Some(at(from)), full: Some(at(from)) };
        let fake = Self {
            folder: TempDir::new().unwrap(),
            now: at(from),
            end: at(to),
            takes: HashMap::new(),
            busy: HashSet::new(),
            ends: HashMap::new(),
            history: models.iter().map(|(name, _)| (*name, ran)).collect(),
            edits: Vec::new(),
            log: Vec::new(),
        };
        std::fs::create_dir(fake.folder.path().join("models")).unwrap();
        std::fs::write(fake.folder.path().join("alluvia.yaml"), "name: p").unwrap();
        models.iter().for_each(|(name, keys)| fake.write(name, keys));
        fake
    }

    fn write(&self, model: &str, keys: &str) {
        let file = self.folder.path().join(format!("models/{model}.yaml"));
        std::fs::write(file, format!("sql: SELECT 1\n{keys}")).unwrap();
    }

    fn runs(mut self) -> Vec<String> {
        run_loop(&mut self).unwrap();
        self.log
    }
}

impl World for Fake {
    fn now(&self) -> Timestamp {
        self.now
    }

    /// A wait that would only end to reread the files is stretched to the next multiple of ten minutes.
    fn wait(&mut self, time: Duration) -> Result<bool> {
        let second = self.now.as_second();
        let next = Timestamp::from_second(second - second % 600 + 600).unwrap();
        self.now = if time < super::REREAD { self.now + time } else { next };
        self.now = self.ends.values().copied().fold(self.now, Timestamp::min);
        self.ends.retain(|_, end| *end > self.now);
        self.busy = self.ends.keys().cloned().collect();
        while let Some((_, model, keys)) = self.edits.pop_if(|(time, ..)| *time <= self.now) {
            self.write(model, keys);
        }
        Ok(self.now <= self.end)
    }

    fn open(&mut self) -> Result<Arc<Project>> {
        Project::open(self.folder.path(), OpenOptions::default()).map(Arc::new)
    }

    fn history(&mut self, project: &Arc<Project>, models: &[usize]) -> HashMap<String, LastRuns> {
        let names = models.iter().map(|index| project.files.models[*index].name.as_str());
        names
            .map(|name| (name.into(), self.history.get(name).copied().unwrap_or_default()))
            .collect()
    }

    fn start(&mut self, project: &Arc<Project>, due: Due) {
        let mut line = self.now.strftime("%m-%d %H:%M").to_string();
        for name in due.models.iter().map(|index| &project.files.models[*index].name) {
            line += &format!(" {name}{}", if due.rebuilt.contains(name) { "!" } else { "" });
            let takes = self.takes.get(name.as_str()).copied().unwrap_or(Duration::from_secs(7));
            self.ends.insert(name.clone(), self.now + takes);
            assert!(self.busy.insert(name.clone()), "{name} is in two runs");
        }
        self.log.push(line);
    }

    fn busy(&self) -> &HashSet<String> {
        &self.busy
    }

    fn is_idle(&self) -> bool {
        self.busy.is_empty()
    }

    fn emit(&mut self, event: ScheduleEvent) {
        match event {
            ScheduleEvent::ProjectInvalid { .. } => self.log.push("invalid".to_owned()),
            ScheduleEvent::ProjectMended => self.log.push("mended".to_owned()),
            _ => {}
        }
    }
}

const HOURLY: &str = "refresh: {cron: '0 * * * *'}";

#[test]
fn a_model_runs_at_its_times_and_its_dependants_follow_unless_they_opt_out() {
    let models = [
        ("a", HOURLY),
        ("b", "refs: [a]"),
        ("c", "refs: [b]"),
        ("off", "refs: [a]\nrefresh: {disable: true, every: 10m}"),
        ("own", "refs: [a]\nrefresh: {ref_update: false, every: 90m}"),
        ("unrelated", ""),
    ];
    assert_eq!(
        Fake::new("01-05 10:00", "01-05 12:10", &models).runs(),
        ["01-05 11:00 a b c", "01-05 11:30 own", "01-05 12:00 a b c"]
    );
}

#[test]
fn every_does_not_creep() {
    let runs = Fake::new("01-05 00:00", "01-06 00:00", &[("a", "refresh: {every: 20m}")]).runs();
    assert_eq!((runs.len(), runs[71].as_str()), (72, "01-06 00:00 a"));
}

#[test]
fn downtime_is_made_up_by_one_run_and_a_model_that_never_ran_runs_at_once() {
    let weekly = "refresh: {cron: '0 * * * *', full_cron: '0 3 * * SUN'}";
    let mut fake = Fake::new("01-01 10:00", "01-06 11:00", &[("a", weekly), ("new", weekly)]);
    fake.history.remove("new");
    fake.now = at("01-06 10:20");
    assert_eq!(fake.runs(), ["01-06 10:20 a! new", "01-06 11:00 a new"]);
}

#[test]
fn a_full_refresh_and_a_usual_run_at_one_time_are_one_run() {
    let keys = "refresh: {cron: '0 * * * *', full_cron: '0 3 * * *'}";
    assert_eq!(
        Fake::new("01-05 01:30", "01-05 04:00", &[("a", keys), ("b", "refs: [a]")]).runs(),
        ["01-05 02:00 a b", "01-05 03:00 a! b", "01-05 04:00 a b"]
    );
}

#[test]
fn the_times_that_pass_during_a_long_run_make_one_run_after_it() {
    let mut fake = Fake::new("01-05 10:00", "01-05 17:00", &[("a", HOURLY)]);
    fake.takes.insert("a", Duration::from_mins(150));
    assert_eq!(fake.runs(), ["01-05 11:00 a", "01-05 13:30 a", "01-05 16:00 a"]);
}

#[test]
fn a_slow_model_delays_no_other_and_then_follows_what_it_missed() {
    let models = [("a", HOURLY), ("slow", "refs: [a]"), ("tail", "refs: [slow]")];
    let mut fake = Fake::new("01-05 10:00", "01-05 14:00", &models);
    fake.takes = ["slow", "tail"].map(|name| (name, Duration::from_mins(150))).into();
    assert_eq!(
        fake.runs(),
        [
            "01-05 11:00 a slow tail",
            "01-05 12:00 a",
            "01-05 13:00 a",
            "01-05 13:30 slow tail",
            "01-05 14:00 a"
        ]
    );
}

#[test]
fn a_fixed_time_runs_once_on_the_days_when_the_clocks_change() {
    let runs = |cron: &str, from, to| {
        let keys = format!("refresh: {{cron: '{cron}', time_zone: Europe/Paris}}");
        Fake::new(from, to, &[("a", &keys)]).runs()
    };
    // 02:30 does not come on 29 March, and comes twice on 25 October.
    assert_eq!(
        runs("30 2 * * *", "03-28 00:00", "03-30 02:00"),
        ["03-28 01:30 a", "03-29 01:00 a", "03-30 00:30 a"]
    );
    assert_eq!(
        runs("30 2,14 * * *", "10-24 14:00", "10-26 02:00"),
        ["10-25 00:30 a", "10-25 13:30 a", "10-26 01:30 a"]
    );
    assert_eq!(
        runs("0 * * * *", "10-24 23:30", "10-25 02:00"),
        ["10-25 00:00 a", "10-25 01:00 a", "10-25 02:00 a"]
    );
}

#[test]
fn edits_are_picked_up_and_a_broken_one_stops_nothing() {
    let mut fake = Fake::new("01-05 10:00", "01-05 13:00", &[("a", HOURLY)]);
    fake.edits = vec![
        (at("01-05 12:20"), "b", "refresh: {every: 1d}"),
        (at("01-05 11:10"), "a", "refresh: {cron: '30 * * * *'}"),
        (at("01-05 10:30"), "a", "refresh: {cron: '61 * * * *'}"),
    ];
    assert_eq!(
        fake.runs(),
        ["invalid", "01-05 11:00 a", "mended", "01-05 11:30 a", "01-05 12:20 b", "01-05 12:30 a"]
    );
}

#[test]
fn a_schedule_that_cannot_be_kept_is_refused() {
    for (keys, cause) in [
        ("{cron: '0 0 30 2 *'}", "never comes"),
        ("{cron: '0 25 * * *'}", "not a cron expression"),
        ("{cron: '0 0 * * *', time_zone: Paris}", "time zone"),
        ("{cron: '@every 0s'}", "longer than zero"),
    ] {
        let mut fake =
            Fake::new("01-05 10:00", "01-05 10:00", &[("a", &format!("refresh: {keys}"))]);
        let error = run_loop(&mut fake).unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains("a.yaml"), "{error}");
    }
}
