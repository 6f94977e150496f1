//! Builds the command lines that hints suggest, quoted so that they can be pasted into a shell.

use std::borrow::Cow;

/// The commands for one model. Each repeats the current `--target`, since another may mean another table.
#[derive(Clone, Copy)]
pub(crate) struct Commands<'a> {
    pub model: &'a str,
    /// The value of `--target`, if it is needed.
    pub target: Option<&'a str>,
    /// Whether to add `--adopt`. A run that had the flag and failed has not yet taken the table over.
    pub adopt: bool,
    /// Whether the model is a table of `alluvia copy`, whose URLs must not be printed.
    pub is_copy: bool,
}

impl Commands<'_> {
    pub(crate) fn adopting(self) -> Self {
        Self { adopt: true, ..self }
    }

    pub(crate) fn run(self, flags: &[&str]) -> String {
        self.line("run --select", flags, self.adopt)
    }

    pub(crate) fn refresh(self, flags: &[&str]) -> String {
        self.line("refresh --model", flags, self.adopt)
    }

    pub(crate) fn verify(self, flags: &[&str]) -> String {
        self.line("verify --select", flags, false)
    }

    pub(crate) fn partitions(self) -> String {
        self.line("partitions", &[], false)
    }

    pub(crate) fn rename(self, old: &str) -> String {
        self.line(&format!("rename {}", word(old)), &[], false)
    }

    /// Here `model` is a table.
    pub(crate) fn prune(self) -> String {
        self.line("prune --drop", &[], false)
    }

    pub(crate) fn drop(self) -> String {
        if self.is_copy {
            "alluvia drop SOURCE DESTINATION".to_owned()
        } else {
            self.line("drop", &[], false)
        }
    }

    fn line(self, command: &str, flags: &[&str], adopt: bool) -> String {
        if self.is_copy {
            let flags =
                flags.iter().map(|flag| if *flag == "--full" { "--full-refresh" } else { flag });
            return Vec::from_iter(
                ["alluvia copy …"].into_iter().chain(flags).chain(adopt.then_some("--adopt")),
            )
            .join(" ");
        }
        let (model, target) = (word(self.model), self.target.map(word));
        let mut words = [&["alluvia", command, &model], flags].concat();
        words.extend(adopt.then_some("--adopt"));
        if let Some(target) = &target {
            words.extend(["--target", target]);
        }
        words.join(" ")
    }
}

fn word(name: &str) -> Cow<'_, str> {
    shlex::try_quote(name).unwrap_or(name.into())
}
