//! Runs one rule against a pair of connectors.

use crate::failure::Result;
use crate::fixture::{Fixture, ScratchProject};
use crate::{Failure, Pair};

/// A rule that can be checked against a [`Pair`].
#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    pub(crate) module: &'static str,
    pub(crate) rule: &'static str,
    pub(crate) needs: Needs,
    pub(crate) body: fn(&mut Fixture<'_>) -> Result,
}

/// The kind of pair that a rule applies to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Needs {
    AnyPair,
    OneConnector,
    TwoConnectors,
    ChangeLog,
}

/// The result of a scenario whose rule held.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Passed {
    /// The ways in which these warehouses differ that the rule allows, such as a declared refusal.
    pub notes: Vec<String>,
}

impl Scenario {
    /// The scenario's group and rule, such as `merge::null_keys_match_each_other`.
    pub fn name(&self) -> String {
        format!("{}::{}", self.module.rsplit("::").next().unwrap_or_default(), self.rule)
    }

    /// Whether the rule applies to such a pair. A view, for example, cannot cross connectors.
    pub fn applies_to(&self, pair: &Pair) -> bool {
        match self.needs {
            Needs::AnyPair => true,
            Needs::OneConnector => pair.source.is_none(),
            Needs::TwoConnectors => pair.source.is_some(),
            Needs::ChangeLog => pair.change_log,
        }
    }

    /// Checks the rule, and cleans up whether or not it holds.
    pub fn run(&self, pair: &Pair) -> std::result::Result<Passed, Failure> {
        let scratch = ScratchProject::new(pair)?;
        let mut fixture = Fixture::open(&scratch, pair)?;
        let checked = fixture.prepare().and_then(|()| (self.body)(&mut fixture));
        let checked = checked.and_then(|()| fixture.expect_only_declared_refusals());
        let cleaned = fixture.clean_up();
        let (steps, notes) = fixture.into_record();
        checked.and(cleaned).map(|()| Passed { notes }).map_err(|failure| failure.after(steps))
    }
}

/// Defines `SCENARIOS` from the names of a module's functions, grouped by their [`Needs`].
macro_rules! listed {
    ($($needs:ident: [$($rule:ident),+ $(,)?]),+ $(,)?) => {
        pub(crate) const SCENARIOS: &[$crate::Scenario] = &[$($($crate::Scenario {
            module: module_path!(),
            rule: stringify!($rule),
            needs: $crate::scenario::Needs::$needs,
            body: $rule,
        }),+),+];
    };
}
pub(crate) use listed;
