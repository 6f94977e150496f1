//! The context that every command receives: the global flags, the console and the interrupt.

use std::cell::OnceCell;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use alluvia_core::{CopyOptions, Event, Interrupt, Meter, OpenOptions, Project};

use serde_json::{Map, Value};

use crate::args::{Global, Opening};
use crate::console::Console;
use crate::failure::{Ended, Exit, Failure};
use crate::view::progress::aside;
use crate::{metrics, signals};

pub(crate) struct Context {
    pub console: Console,
    pub interrupt: Interrupt,
    folder: PathBuf,
    target: Option<String>,
    /// What the templates of a dbt project see as `flags`.
    flags: Map<String, Value>,
    meter: OnceCell<Arc<dyn Meter>>,
}

impl Context {
    pub(crate) fn new(global: Global, flags: Map<String, Value>) -> Self {
        let folder = global.project_dir.unwrap_or_else(|| ".".into());
        let console =
            Console::new(global.json, std::path::absolute(&folder).unwrap_or(folder.clone()));
        Self {
            console,
            interrupt: Interrupt::default(),
            folder,
            target: global.target,
            flags,
            meter: OnceCell::new(),
        }
    }

    /// Serves the metrics of the projects that are opened from here on, if the arguments ask for that.
    pub(crate) fn serve_metrics(&self, address: Option<SocketAddr>) -> Result<(), Box<Failure>> {
        if let Some(address) = address {
            let _ = self.meter.set(metrics::serve(address, &self.console)?);
        }
        Ok(())
    }

    /// The folder in which the search for the project begins.
    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn options(&self, opening: &Opening) -> OpenOptions {
        let mut options = OpenOptions::default();
        options.target.clone_from(&self.target);
        options.vars = opening.vars.iter().cloned().collect();
        options.vars_yaml.clone_from(&opening.vars_yaml);
        options.profile.clone_from(&opening.profile);
        options.profiles_dir =
            opening.profiles_dir.as_ref().and_then(|folder| std::path::absolute(folder).ok());
        options.flags.clone_from(&self.flags);
        options.lock_timeout = opening.lock_timeout.unwrap_or(options.lock_timeout);
        options.interrupt = self.interrupt.clone();
        options.courier = std::env::current_exe().ok();
        options.meter = self.meter.get().cloned();
        options.waits = self.show_waits();
        options
    }

    /// Starts a thread that prints what a command is waiting for, since the command's own thread is blocked then.
    fn show_waits(&self) -> Option<Sender<Event>> {
        let ((waits, heard), json) = (channel(), self.console.json);
        let console = Console::new(json, self.folder.clone());
        let show = move || heard.iter().for_each(|event| aside(&console, &event));
        std::thread::Builder::new().spawn(show).ok().map(|_| waits)
    }

    /// Opens the project and prints its warnings. From here on, a signal stops work cleanly.
    pub(crate) fn open(&self, opening: &Opening) -> Result<Project, Box<Failure>> {
        self.enter(Project::open(&self.folder, self.options(opening))?)
    }

    /// As [`open`](Self::open), for a copy.
    pub(crate) fn open_copy(
        &self,
        copy: &CopyOptions,
        opening: &Opening,
    ) -> Result<Project, Box<Failure>> {
        self.enter(Project::for_copy(&self.folder, copy, self.options(opening))?)
    }

    fn enter(&self, project: Project) -> Result<Project, Box<Failure>> {
        // An embedded warehouse resolves some relative paths in SQL against the process's working directory.
        std::env::set_current_dir(project.root()).map_err(|error| {
            Failure::usage(format!("cannot enter {}: {error}", project.root().display()))
        })?;
        for warning in project.warnings() {
            self.console.warning(None, warning);
        }
        // If the handlers cannot be installed, a signal kills the process, which the next run also recovers from.
        let _ = signals::watch(self.interrupt.clone(), !self.console.json);
        Ok(project)
    }

    /// Reports how the command ended, and gives the exit code.
    pub(crate) fn finish(self, ended: Ended) -> Exit {
        let exit = ended.unwrap_or_else(|failure| {
            self.console.failure(&failure);
            failure.exit()
        });
        let written = self.console.close();
        match exit {
            Exit::Success => Exit::success_if(written),
            _ if self.interrupt.is_raised() => Exit::Interrupted,
            other => other,
        }
    }
}
