//! Describes why a scenario did not pass.

use std::fmt;

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

/// What a scenario found in place of what it expected, and the steps that led there.
#[derive(Clone, Debug)]
pub struct Failure {
    message: String,
    steps: Vec<String>,
}

impl Failure {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), steps: Vec::new() }
    }

    pub(crate) fn after(self, steps: Vec<String>) -> Self {
        Self { steps, ..self }
    }

    /// What was wrong, without the steps.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if !self.steps.is_empty() {
            f.write_str("\nafter these steps:")?;
        }
        self.steps.iter().try_for_each(|step| write!(f, "\n  {}", step.replace('\n', "\n    ")))
    }
}

impl std::error::Error for Failure {}

impl From<alluvia_core::Error> for Failure {
    fn from(error: alluvia_core::Error) -> Self {
        let statement = error.statement().map(|sql| format!("\nin: {sql}")).unwrap_or_default();
        Self::new(format!("{error:#}{statement}"))
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::new(format!("the scratch project cannot be written: {error}"))
    }
}

impl From<serde_yaml::Error> for Failure {
    fn from(error: serde_yaml::Error) -> Self {
        Self::new(format!("the scenario's YAML is wrong: {error}"))
    }
}

/// Fails unless the `rule` holds.
pub(crate) fn ensure(holds: bool, rule: impl fmt::Display) -> Result {
    if holds { Ok(()) } else { Err(Failure::new(format!("expected that {rule}"))) }
}

/// Fails unless `what` is as expected.
pub(crate) fn equal<T: PartialEq + fmt::Debug>(what: &str, found: T, expected: T) -> Result {
    ensure(found == expected, format_args!("{what} would be {expected:?}, but found {found:?}"))
}

/// Fails unless `text` has all the `parts`, in any case, since warehouses fold names.
pub(crate) fn mentions(text: &str, parts: &[&str]) -> Result {
    parts.iter().try_for_each(|part| {
        let found = text.to_lowercase().contains(&part.to_lowercase());
        ensure(found, format_args!("this would mention `{part}`: {text}"))
    })
}
