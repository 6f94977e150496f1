//! What each driver declares that it refuses, and the check that it refuses exactly that.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Failure;

/// A name or a value that a warehouse is allowed to refuse, if it says so beforehand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Case {
    NameWithDoubleQuote,
    NameWithBacktick,
    NameWithBackslash,
    NameWithDot,
    NameInOtherScripts,
    Float32NotFinite,
    Float64NotFinite,
    NumericNan,
    DateInfinity,
    TimestampInfinity,
    TimestamptzInfinity,
    NumericHuge,
    NumericTiny,
    TimestampNanoseconds,
    DateFiveDigitYear,
    TimeEndOfDay,
    TimeWithZone,
    TextWithNul,
    ListWithNull,
}

/// The part that a warehouse plays in a scenario. On one connector it plays both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    Source,
    Destination,
}

/// The odd names and extreme values that each driver refuses.
///
/// A scenario fails if a warehouse refuses a case that is not declared for its driver, and also if
/// it accepts one that is. The default holds the declarations of Alluvia's own adapters, and any
/// other driver refuses nothing until it is [declared](Self::declare).
#[derive(Clone, Debug)]
pub struct Refusals(BTreeMap<String, BTreeMap<Role, BTreeSet<Case>>>);

impl Default for Refusals {
    fn default() -> Self {
        let mut refusals = Self(BTreeMap::new());
        refusals.declare(include_str!("refusals.yaml")).expect("the built-in refusals are valid");
        refusals
    }
}

impl Refusals {
    /// Reads declarations from YAML. Each replaces all that was declared for its driver before.
    ///
    /// `source` lists what a table of the warehouse cannot hold, and `destination` what makes a
    /// run into the warehouse fail. The error for an unknown case lists all the cases.
    ///
    /// ```
    /// let mut refusals = alluvia_conformance::Refusals::default();
    /// refusals.declare("acme: {source: [text_with_nul], destination: [text_with_nul]}")?;
    /// # Ok::<(), alluvia_conformance::Failure>(())
    /// ```
    pub fn declare(&mut self, yaml: &str) -> Result<(), Failure> {
        let declared: BTreeMap<_, _> =
            serde_yaml::from_str(yaml).map_err(|error| Failure::new(error.to_string()))?;
        self.0.extend(declared);
        Ok(())
    }

    pub(crate) fn contains(&self, driver: &str, role: Role, case: Case) -> bool {
        let cases = self.0.get(driver).and_then(|roles| roles.get(&role));
        cases.is_some_and(|cases| cases.contains(&case))
    }

    /// Says what is wrong, unless `refusal` is there exactly if it was declared.
    pub(crate) fn mismatch(
        &self,
        (driver, role): (&str, Role),
        case: Case,
        refusal: Option<&str>,
    ) -> Option<String> {
        match (self.contains(driver, role, case), refusal) {
            (false, Some(why)) => Some(format!(
                "as a {role}, {driver} refuses `{case}`, which its refusals do not declare: {why}"
            )),
            (true, None) => Some(format!(
                "as a {role}, {driver} accepts `{case}`, which its refusals declare that it does not"
            )),
            _ => None,
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declaration_holds_only_for_its_driver_and_its_role() {
        let mut refusals = Refusals::default();
        refusals.declare("acme: {source: [numeric_nan]}").unwrap();
        assert!(refusals.contains("acme", Role::Source, Case::NumericNan));
        assert!(!refusals.contains("acme", Role::Destination, Case::NumericNan));
        assert!(!refusals.contains("other", Role::Source, Case::NumericNan));
    }

    #[test]
    fn a_declaration_replaces_the_built_in_one_of_its_driver_alone() {
        let mut refusals = Refusals::default();
        assert!(refusals.contains("duckdb", Role::Source, Case::NumericNan));
        refusals.declare("duckdb: {}").unwrap();
        assert!(!refusals.contains("duckdb", Role::Source, Case::NumericNan));
        assert!(refusals.contains("postgres", Role::Source, Case::TextWithNul));
    }

    #[test]
    fn an_unknown_case_or_role_is_an_error_that_lists_the_known_ones() {
        let error = |yaml| Refusals::default().declare(yaml).unwrap_err().to_string();
        assert!(error("acme: {source: [nan]}").contains("`numeric_nan`"));
        assert!(error("acme: {target: []}").contains("`destination`"));
    }
}
