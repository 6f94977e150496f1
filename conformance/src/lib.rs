//! Alluvia's rules as scenarios that run against any pair of connectors.
//!
//! ```no_run
//! use alluvia_conformance::{Connector, Pair, scenarios};
//!
//! let pair = Pair::within(Connector::new("duckdb").with("path", "scratch.duckdb"));
//! for scenario in scenarios().filter(|scenario| scenario.applies_to(&pair)) {
//!     if let Err(failure) = scenario.run(&pair) {
//!         eprintln!("{}: {failure}", scenario.name());
//!     }
//! }
//! ```
//!
//! A scenario makes a project in a temporary folder, and works only in schemas of its own whose
//! names begin with `alluvia_test_`. It drops their tables at the end, and the schemas too where
//! the warehouse has `DROP SCHEMA`. Any number of scenarios may run at once.
//!
//! A warehouse may refuse a few odd names and extreme values, but only those that the pair's
//! [`Refusals`] declare for its driver.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod failure;
mod fixture;
mod pair;
mod random;
mod refusals;
mod scenario;
mod scenarios;

pub use failure::Failure;
pub use pair::{Connector, Pair};
pub use refusals::Refusals;
pub use scenario::{Passed, Scenario};
pub use scenarios::scenarios;
