//! A running `alluvia`, and what it printed.

use std::fmt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::NamedTempFile;

/// Only a hang reaches this, however busy the machine is.
const PATIENCE: Duration = Duration::from_secs(300);

#[track_caller]
pub(crate) fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let began = Instant::now();
    while !happened() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// An object's keys, in order and with spaces between them.
pub(crate) fn keys(object: &Value) -> String {
    let object = object.as_object().unwrap_or_else(|| panic!("{object} is no object"));
    object.keys().cloned().collect::<Vec<_>>().join(" ")
}

/// It is killed when dropped.
pub(crate) struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// What follows the time with which a line of the log begins.
pub(crate) fn after_time(line: &str) -> Option<&str> {
    const SHAPE: &str = "0000-00-00T00:00:00.000Z ";
    let (time, rest) = line.split_at_checked(SHAPE.len())?;
    (time.replace(|c: char| c.is_ascii_digit(), "0") == SHAPE).then_some(rest)
}

/// The output without the log's times, as a terminal shows it.
fn read(file: &NamedTempFile) -> String {
    let text = String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
    text.split_inclusive('\n').map(|line| after_time(line).unwrap_or(line)).collect()
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    /// Waits until the text is on standard error.
    #[track_caller]
    pub(crate) fn wait_for(&mut self, text: &str) {
        wait_until(&format!("it says {text}"), || {
            let ended = self.child.try_wait().unwrap().is_some();
            let said = read(&self.stderr);
            assert!(said.contains(text) || !ended, "no {text} in {said}{}", read(&self.stdout));
            said.contains(text)
        });
    }

    /// Waits for the first line on standard output.
    pub(crate) fn first_line(&self) -> String {
        wait_until("it prints a line", || read(&self.stdout).contains('\n'));
        read(&self.stdout).lines().next().unwrap().to_owned()
    }

    pub(crate) fn said(&self) -> String {
        read(&self.stderr)
    }

    /// Sends `KILL`, with no delay.
    pub(crate) fn kill(&mut self) {
        self.child.kill().unwrap();
    }

    /// Sends a signal such as `INT`.
    pub(crate) fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.id());
        assert!(Command::new("/bin/sh").args(["-c", &kill]).status().unwrap().success());
    }

    #[track_caller]
    pub(crate) fn finish(mut self) -> Output {
        drop(self.child.stdin.take());
        wait_until("the process ends", || self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap();
        let output = Output { status, stdout: read(&self.stdout), stderr: read(&self.stderr) };
        assert!(!output.stderr.contains("panicked at"), "{output}");
        output
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(crate) struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub(crate) fn of(command: &mut Command) -> Self {
        Process::start(command).finish()
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{self}");
        self
    }

    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        self.exits(0)
    }

    /// The text is on standard error.
    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} on standard error\n{self}");
        self
    }

    /// The text is on standard output.
    #[track_caller]
    pub(crate) fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} on standard output\n{self}");
        self
    }

    /// The text is on neither.
    #[track_caller]
    pub(crate) fn hides(self, text: &str) -> Self {
        assert!(!self.to_string().contains(text), "{text:?} was printed\n{self}");
        self
    }

    /// Standard output, which must be one JSON document.
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{self}"))
    }

    /// Standard error, which must be JSON lines.
    pub(crate) fn events(&self) -> Vec<Value> {
        let parse = |line| serde_json::from_str(line).unwrap_or_else(|e| panic!("{e}\n{self}"));
        self.stderr.lines().map(parse).collect()
    }

    /// One entry of the document's `models`.
    #[track_caller]
    pub(crate) fn model(&self, name: &str) -> Value {
        let json = self.json();
        let found = json["models"].as_array().into_iter().flatten().find(|m| m["model"] == name);
        found.unwrap_or_else(|| panic!("no model {name}\n{self}")).clone()
    }

    /// One text of each entry in one of the document's lists.
    #[track_caller]
    pub(crate) fn each(&self, list: &str, key: &str) -> Vec<String> {
        let json = self.json();
        let entries = json[list].as_array().unwrap_or_else(|| panic!("no {list}\n{self}"));
        entries.iter().map(|entry| entry[key].as_str().unwrap_or("NULL").to_owned()).collect()
    }

    /// Each test of a report as its name and its outcome, sorted.
    #[track_caller]
    pub(crate) fn verdicts(&self) -> Vec<String> {
        let tests = self.each("tests", "name").into_iter().zip(self.each("tests", "outcome"));
        let mut verdicts: Vec<_> =
            tests.map(|(name, outcome)| format!("{name} {outcome}")).collect();
        verdicts.sort();
        verdicts
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n--- stdout\n{}--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}
