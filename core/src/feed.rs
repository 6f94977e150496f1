//! Lets other processes of this machine follow a run, even while it has locked the database that holds its ledger.
//!
//! Each run appends its events to a file of its own in the user's data folder, and holds a lock on that file. The system
//! releases the lock however the process ends, so a file that is neither locked nor finished is that of a killed run.
//! Nothing here can fail a run, and nothing waits for the disk.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::data_folder::data_folder;
use crate::ledger::digest;
use crate::{Event, Project};

/// A run's file outlasts it by this long, so that a reader meets even the shortest run.
const KEPT: Duration = Duration::from_secs(60);
/// A model reports its rows ten times a second, which would make the file of a long run large.
const PROGRESS_EVERY: Duration = Duration::from_secs(1);

/// The folder of all feeds, and what the names of a project's begin with.
fn place(project: &Project) -> Option<(PathBuf, String)> {
    let prefix = digest([&project.root().to_string_lossy(), project.target()]);
    Some((data_folder()?.join("runs"), prefix))
}

fn is_locked(file: &File) -> bool {
    let tried = file.try_lock_shared();
    let _ = file.unlock();
    matches!(tried, Err(TryLockError::WouldBlock))
}

/// Writes the feed of one run. Dropping it says that the run has ended.
pub(crate) struct Feed {
    path: Option<PathBuf>,
    file: Option<File>,
    /// The lines that are not written yet.
    lines: Vec<u8>,
    /// Whether nothing has happened so far in a round of `watch`. An idle round leaves no file.
    is_idle: bool,
    last_progress: HashMap<String, Instant>,
}

impl Feed {
    pub(crate) fn new(project: &Project, run_id: &str, is_watching: bool) -> Self {
        let path = place(project).map(|(folder, own)| folder.join(format!("{own}-{run_id}")));
        let (file, lines, last_progress) = Default::default();
        let mut feed = Self { path, file, lines, is_idle: is_watching, last_progress };
        feed.add(&json!({"event": "opened", "process": std::process::id()}));
        feed
    }

    pub(crate) fn tell(&mut self, event: &Event) {
        match event {
            Event::Progress { model, .. } => {
                if self.last_progress.get(model).is_some_and(|it| it.elapsed() < PROGRESS_EVERY) {
                    return;
                }
                self.last_progress.insert(model.clone(), Instant::now());
                self.is_idle = false;
            }
            Event::ModelFinished(report) => {
                self.is_idle &= !report.rows.has_changes() && report.error.is_none();
            }
            Event::Warning { .. } | Event::Message { .. } | Event::TestFinished(_) => return,
            _ => {}
        }
        self.add(event);
    }

    fn add(&mut self, line: &impl Serialize) {
        let (Some(path), Ok(line)) = (&self.path, serde_json::to_vec(line)) else { return };
        self.lines.extend(line.into_iter().chain([b'\n']));
        if self.is_idle {
            return;
        }
        self.file = self.file.take().or_else(|| create(path));
        let lines = std::mem::take(&mut self.lines);
        if self.file.as_mut().is_none_or(|file| file.write_all(&lines).is_err()) {
            // The file stays locked until the run ends, so that no reader takes the run for killed meanwhile.
            let _ = self.path.take().map(fs::remove_file);
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.add(&json!({"event": "closed"}));
    }
}

/// Makes and locks a feed's file, and deletes those of the runs that ended some time ago, in any project.
fn create(path: &Path) -> Option<File> {
    let folder = path.parent()?;
    fs::create_dir_all(folder).ok()?;
    for other in fs::read_dir(folder).ok()?.flatten() {
        let age = other.metadata().and_then(|it| it.modified()).map(|time| time.elapsed());
        if matches!(age, Ok(Ok(age)) if age > KEPT)
            && File::open(other.path()).is_ok_and(|file| !is_locked(&file))
        {
            let _ = fs::remove_file(other.path());
        }
    }
    let mut options = File::options();
    // Errors may quote rows, so the file is for this user alone.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.append(true).create_new(true).open(path).ok()?;
    file.lock().ok().map(|()| file)
}

/// Follows the runs that other processes start in one project and target. For the command line; no part of the stable API.
pub struct RunFeeds {
    place: Option<(PathBuf, String)>,
    /// The feeds by their files' names. One that has ended is `None`, until its file is gone.
    known: HashMap<String, Option<Reading>>,
}

struct Reading {
    file: File,
    /// The start of a line that is still being written.
    rest: Vec<u8>,
    /// A run locks its file before it writes the first line, so until then a missing lock means nothing.
    has_begun: bool,
}

impl RunFeeds {
    /// Starts to follow a project's runs.
    pub fn of(project: &Project) -> Self {
        Self { place: place(project), known: HashMap::new() }
    }

    /// Gives what each run has said since the last call, under a name by which the runs sort oldest first. The events are
    /// those of `--json`, after an `opened` with the run's `process`, and before a `closed` or a `killed`.
    pub fn news(&mut self) -> Vec<(String, Vec<Json>)> {
        let Some((folder, own)) = &self.place else { return Vec::new() };
        let files = fs::read_dir(folder).into_iter().flatten().flatten();
        let names = files.filter_map(|file| file.file_name().into_string().ok());
        let names = Vec::from_iter(names.filter(|name| name.starts_with(own)));
        self.known.retain(|name, reading| reading.is_some() || names.contains(name));
        for name in names {
            self.known.entry(name).or_insert_with_key(|name| {
                let file = File::open(folder.join(name)).ok()?;
                Some(Reading { file, rest: Vec::new(), has_begun: false })
            });
        }
        let mut news = Vec::new();
        for (name, slot) in &mut self.known {
            let events = slot.as_mut().map(Reading::events).unwrap_or_default();
            let is_own = events.first().is_some_and(|it| it["process"] == std::process::id());
            if is_own || events.last().is_some_and(is_last) {
                *slot = None;
            }
            news.extend((!is_own && !events.is_empty()).then(|| (name.clone(), events)));
        }
        news.sort_by(|a, b| a.0.cmp(&b.0));
        news
    }
}

fn is_last(event: &Json) -> bool {
    event["event"] == "closed" || event["event"] == "killed"
}

impl Reading {
    fn events(&mut self) -> Vec<Json> {
        let mut events = self.lines();
        self.has_begun |= !events.is_empty();
        if self.has_begun && !is_locked(&self.file) {
            // The run may have written its last lines since they were looked for.
            events.extend(self.lines());
            if !events.last().is_some_and(is_last) {
                events.push(json!({"event": "killed"}));
            }
        }
        events
    }

    fn lines(&mut self) -> Vec<Json> {
        let _ = self.file.read_to_end(&mut self.rest);
        let whole = self.rest.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        let lines = self.rest[..whole].split(|byte| *byte == b'\n');
        let events = lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
        self.rest.drain(..whole);
        events
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_new_run_deletes_only_the_files_that_are_old_and_that_no_run_holds() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        let [ended, silent, recent] =
            ["ended", "silent", "recent"].map(|it| create(&path(it)).unwrap());
        for old in [&ended, &silent] {
            old.set_modified(SystemTime::now() - 2 * KEPT).unwrap();
        }
        for over in [ended, recent] {
            over.unlock().unwrap();
        }
        create(&path("new")).unwrap();
        assert_eq!(["ended", "silent", "recent"].map(|it| path(it).exists()), [false, true, true]);
    }

    #[test]
    fn a_run_counts_as_killed_only_once_it_has_begun_and_its_lock_is_gone() {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = File::create(folder.path().join("shop-1")).unwrap();
        let place = Some((folder.path().to_owned(), "shop".to_owned()));
        let mut feeds = RunFeeds { place, known: HashMap::new() };
        let mut news = || {
            let events = feeds.news().into_iter().flat_map(|(_, events)| events);
            Vec::from_iter(events.map(|event| event["event"].clone()))
        };
        assert!(news().is_empty());
        writer.lock().unwrap();
        writer.write_all(b"{\"event\":\"opened\"}\n{\"event\":\"run_st").unwrap();
        assert_eq!(news(), ["opened"]);
        writer.write_all(b"arted\"}\n{\"event\":\"cut sh").unwrap();
        writer.unlock().unwrap();
        assert_eq!(news(), ["run_started", "killed"]);
        assert!(news().is_empty());
    }

    #[test]
    fn a_damaged_feed_still_ends() {
        let feed = b"{\"event\":\"opened\",\"process\":0}\n{\"event\":\"progress\",\"rows\":[1]}\n{\"event\":\"closed\"}\n";
        let folder = tempfile::tempdir().unwrap();
        alluvia_fuzz::survives_bytes(&[feed.to_vec()], |_, bytes| {
            fs::write(folder.path().join("shop-1"), bytes).unwrap();
            let place = Some((folder.path().to_owned(), "shop".to_owned()));
            let news = RunFeeds { place, known: HashMap::new() }.news();
            assert!(news.iter().all(|(_, events)| events.last().is_some_and(is_last)));
            news.iter().any(|(_, events)| events.len() == 3)
        });
    }
}
