//! Shows a run's progress, with live status lines on a terminal and plain log lines elsewhere.

use std::collections::{HashMap, HashSet};
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use alluvia_core::{Error, Event, ModelReport, Outcome, RunKind, RunReport, TestOutcome};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use super::held::Held;
use super::report::{batches, is_idle, kind_name, model_line, summary};
use super::tests;
use super::text::{WARY, counted, elapsed, first_line, number, paint, visible};
use crate::console::Console;
use crate::log::{self, Format, Level, Line};

/// How often a model's row count is logged when there is no terminal.
const LOG_INTERVAL: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(100);

pub(crate) struct Progress<'a> {
    console: &'a Console,
    /// The live status lines. They are hidden if standard error is not a terminal.
    bars: MultiProgress,
    running: HashMap<String, Running>,
    name_width: usize,
    held: Option<Held>,
    /// The attempts at each bad connection that have been announced.
    retries: HashSet<(String, u32)>,
}

struct Running {
    bar: ProgressBar,
    doing: String,
    rows: u64,
    /// How many of its partitions or batches are done, in words.
    units: Option<String>,
    /// When the model was planned. Rates are measured from then, so that waiting for a lock does not count.
    planned: Instant,
    logged: Instant,
}

impl Running {
    fn describe(&self) -> String {
        let mut text = self.doing.clone();
        if let Some(units) = &self.units {
            text += &format!(", {units}");
        }
        if self.rows > 0 {
            let rate = self.rows as f64 / self.planned.elapsed().as_secs_f64().max(0.001);
            text += &format!(", {} ({} rows/s)", counted(self.rows, "row"), number(rate as u64));
        }
        text
    }
}

/// Shows only the waits and warnings, for a command that prints its results at the end. `--json` shows every event.
pub(crate) fn aside(console: &Console, event: &Event) {
    match event {
        _ if console.json => console.event(event),
        Event::Waiting { .. } | Event::Warning { .. } | Event::Message { .. } => {
            Progress::new(console).show(event)
        }
        _ => {}
    }
}

impl<'a> Progress<'a> {
    fn new(console: &'a Console) -> Self {
        let bars = MultiProgress::new();
        // Live lines would overwrite a longer log, and have no place in a shorter one.
        if log::level() != Level::Info || log::format() == Format::Json {
            bars.set_draw_target(ProgressDrawTarget::hidden());
        }
        let (running, retries) = Default::default();
        Self { console, bars, running, name_width: 0, held: None, retries }
    }

    /// Shows runs, each of which must be [ended](Self::end).
    pub(crate) fn of_runs(console: &'a Console) -> Self {
        let progress = Self::new(console);
        let is_watched = std::io::stdout().is_terminal() && log::format() == Format::Text;
        let holds = !is_watched && !console.json && log::level() == Level::Info;
        Self { held: holds.then(Held::new), ..progress }
    }

    pub(crate) fn show(&mut self, event: &Event) {
        let is_news = match event {
            Event::ModelPlanned { kind, .. } => {
                !matches!(kind, RunKind::Incremental | RunKind::View)
            }
            Event::ModelFinished(report) => !report.is_idle(),
            Event::TestFinished(test) => test.outcome != TestOutcome::Passed,
            Event::BatchesFinished { error, .. } => error.is_some(),
            Event::Waiting { .. } | Event::Retrying { .. } | Event::PartitionFinished { .. } => {
                true
            }
            _ => false,
        };
        if is_news {
            self.release();
        }
        match event {
            Event::RunStarted { models, .. } => {
                self.name_width = models.iter().map(|name| name.width()).max().unwrap_or(0);
            }
            Event::ModelStarted { model, .. } => self.start(model),
            Event::Waiting { model, message, .. } => {
                self.say(Level::Info, model.as_deref(), message, event)
            }
            Event::ModelPlanned { model, kind, reason, .. } => {
                self.update(model, event, |running| {
                    (running.doing, running.planned) = (kind_name(*kind), Instant::now());
                });
                self.log(model, &format!("{} ({reason})", kind_name(*kind)), event);
            }
            Event::Progress { model, rows, .. } => {
                self.update(model, event, |model| model.rows = *rows)
            }
            Event::PartitionFinished { model, values, done, total, error, .. } => {
                self.update(model, event, |running| {
                    running.units =
                        Some(format!("{done} of {}", counted(*total as u64, "partition")))
                });
                let partition = format!("partition {done} of {total} ({values})");
                match error {
                    None => self.log(model, &partition, event),
                    Some(error) => self.fail_unit(model, &partition, error, event),
                }
            }
            Event::BatchesFinished { model, bounds, done, total, error, .. } => {
                let units = format!("{done} of {}", batches(*total));
                let batch = format!("batch {done} of {total} ({bounds})");
                match error {
                    None => self.log(model, &format!("{units} ({bounds})"), event),
                    Some(error) => self.fail_unit(model, &batch, error, event),
                }
                self.update(model, event, |running| running.units = Some(units));
            }
            Event::Retrying { model, attempt, delay_seconds, error, .. } => {
                let (cause, delay) = (first_line(error.message()), elapsed(*delay_seconds));
                let message = format!("{cause}; attempt {attempt} follows in {delay}");
                match error.connector() {
                    Some(name) if !self.retries.insert((name.to_owned(), *attempt)) => {}
                    name => self.say(Level::Warn, name.is_none().then_some(model), &message, event),
                }
            }
            Event::Warning { model, warning, .. } => {
                self.bars.suspend(|| self.console.warning(model.as_deref(), warning));
            }
            Event::ModelFinished(report) => self.finish(report, event),
            Event::TestFinished(test) => {
                let level = match test.outcome {
                    TestOutcome::Passed => Level::Info,
                    TestOutcome::Failed => Level::Error,
                    _ => Level::Warn,
                };
                self.print(Line::new(level, tests::lines(test)).about(event).into_result());
                self.bars.suspend(|| tests::print_error(self.console, test));
            }
            Event::Message { model, text, .. } => {
                text.lines().for_each(|line| self.say(Level::Info, model.as_deref(), line, event))
            }
            _ => {}
        }
    }

    /// Prints a run's last line, and says whether it is the only one.
    pub(crate) fn end(&mut self, report: &RunReport) -> bool {
        if !is_idle(report) {
            self.release();
        }
        let models = HashSet::<_>::from_iter(report.models.iter().map(|it| it.model.as_str()));
        let is_own = |line: &Line| line.model().is_none_or(|model| models.contains(model));
        self.held.iter().for_each(|held| held.forget(is_own));
        for hook in &report.hooks {
            hook.error.iter().for_each(|error| self.console.error(&hook.name, error));
        }
        for copy in &report.published {
            copy.error.iter().for_each(|error| self.console.error("publish", error));
            if copy.replaced {
                let text = format!("published {} in {}", copy.path, elapsed(copy.seconds));
                let event =
                    json!({"event": "published", "connector": copy.connector, "path": copy.path});
                self.console.log(Line::new(Level::Info, visible(&text)).about(&event));
            }
        }
        let event = json!({
            "event": "run_finished",
            "run_id": report.run_id,
            "succeeded": report.succeeded(),
            "seconds": report.seconds,
        });
        let level = if report.succeeded() { Level::Info } else { Level::Error };
        self.console.log(Line::new(level, summary(report)).about(&event).into_result());
        self.console.forget_errors();
        self.retries.clear();
        is_idle(report) && self.held.is_some()
    }

    fn start(&mut self, model: &str) {
        let template = "{spinner:.cyan}       {prefix:.bold}  {elapsed:.dim}  {wide_msg}";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let padding = " ".repeat(self.name_width.saturating_sub(model.width()));
        let bar = self.bars.add(ProgressBar::new_spinner().with_style(style));
        bar.set_prefix(visible(model) + &padding);
        if !self.bars.is_hidden() {
            bar.enable_steady_tick(TICK);
        }
        let (doing, now) = ("starting".to_owned(), Instant::now());
        let running = Running { bar, doing, rows: 0, units: None, planned: now, logged: now };
        self.running.insert(model.to_owned(), running);
    }

    fn update(&mut self, model: &str, event: &Event, change: impl FnOnce(&mut Running)) {
        let Some(running) = self.running.get_mut(model) else { return };
        change(running);
        let text = running.describe();
        running.bar.set_message(text.clone());
        if running.rows > 0 && running.logged.elapsed() >= LOG_INTERVAL {
            running.logged = Instant::now();
            self.release();
            self.log(model, &text, event);
        }
    }

    fn finish(&mut self, report: &ModelReport, event: &Event) {
        if let Some(running) = self.running.remove(&report.model) {
            running.bar.finish_and_clear();
            self.bars.remove(&running.bar);
        }
        let level = match report.outcome {
            Outcome::Succeeded => Level::Info,
            Outcome::Failed if report.error.iter().all(|it| it.connector().is_none()) => {
                Level::Error
            }
            _ => Level::Warn,
        };
        self.print(
            Line::new(level, model_line(report, self.name_width)).about(event).into_result(),
        );
        // An interruption needs no error message, unless there is a hint about what to do next.
        let telling =
            |error: &&Error| report.outcome != Outcome::Interrupted || error.hint().is_some();
        if let Some(error) = report.error.as_ref().filter(telling) {
            self.bars.suspend(|| self.console.error(&report.model, error));
        }
    }

    /// One line is enough, since the model's own error later shows the first failure in full.
    fn fail_unit(&self, model: &str, unit: &str, error: &Error, event: &Event) {
        let message = format!("{unit} failed: {}", first_line(error.message()));
        self.say(Level::Warn, Some(model), &message, event);
    }

    /// Prints a permanent line at once, whether or not there is a terminal.
    fn say(&self, level: Level, model: Option<&str>, message: &str, event: &Event) {
        let line = model.map_or(message.to_owned(), |model| format!("{model}: {message}"));
        self.bars.suspend(|| self.console.log(Line::new(level, paint(WARY, line)).about(event)));
    }

    /// Prints a line only if there is no terminal, where the live status lines would show the same thing.
    fn log(&self, model: &str, message: &str, event: &Event) {
        if self.bars.is_hidden() {
            self.print(
                Line::new(Level::Info, visible(&format!("{model}: {message}"))).about(event),
            );
        }
    }

    fn print(&self, line: Line) {
        self.bars.suspend(|| match &self.held {
            Some(held) => held.log(line, self.console),
            None => self.console.log(line),
        });
    }

    fn release(&self) {
        self.bars.suspend(|| self.held.iter().for_each(|held| held.release(self.console)));
    }
}
