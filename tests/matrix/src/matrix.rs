//! Runs the conformance suite on each warehouse and across pairs of them.
//!
//! A trial is named `postgres_to_duckdb::merge::null_keys_match_each_other`, or `duckdb::…` on one
//! connector, and arguments filter by name as usual. To add a warehouse, see [`warehouses`].
//!
//! `ALLUVIA_SEEDS=100` gives each random scenario that many seeds, and `ALLUVIA_SEEDS=17..18` just
//! those. `--nocapture` shows where a rule let warehouses differ. What each warehouse refuses is
//! declared in `conformance/src/refusals.yaml`. For a live run, `ALLUVIA_REFUSALS` may give the
//! absolute path of a file whose declarations replace those.
//!
//! An emulator is slow, so its pairs run only the scenarios in which the crossing matters, and it
//! alone runs those and the first few of each group. `ALLUVIA_MATRIX=all` runs the rest too.
//! `ALLUVIA_TEST_ADAPTERS=duckdb,postgres` builds only those plugins, for a filtered run.

mod particular;
mod warehouses;

use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;

use alluvia_conformance::{Connector, Pair, Scenario, scenarios};
use alluvia_test_servers::Built;
use libtest_mimic::{Arguments, Completion, Failed, Trial};

use crate::warehouses::{POSTGRES, Role, Warehouse};

/// What the names begin with of the scenarios that carry values, names or state between connectors.
const CROSSING: &[&str] = &[
    "types::",
    "names::keywords_and_spaces",
    "names::plain_names",
    "cursors::a_zoned_cursor",
    "cursors::an_integer_cursor",
    "state::a_timestamp_keeps",
    "state::text_is_escaped",
    "deletes::a_lost_key_is_deleted_and_a_late_one",
    "mirrors::only_the_rows_that_differ",
    "batches::the_bounds_of_a_zoned_column",
];

/// The scenarios that also run from Postgres to a warehouse that is not its partner. Postgres alone
/// holds every extreme decimal, so without them a declared refusal of one would never be checked.
const EXTREME_VALUES: &str = "_arrive_or_are_refused";

/// The scenarios that read Postgres's log, on a server of their own. An emulator takes only the first few.
const CHANGE_LOG: &str = "change_log::";

/// How many scenarios of each group an emulator runs alone, unless all are asked for.
const FIRST_FEW: usize = 3;

fn is_among_the_first(name: &str) -> bool {
    let group = name.split_inclusive("::").next().unwrap_or_default();
    let of_group = scenarios().map(|scenario| scenario.name()).filter(|it| it.starts_with(group));
    group != "random::" && of_group.take(FIRST_FEW).any(|first| first == name)
}

/// A pair of the matrix. With no source, models read where they write.
#[derive(Clone, Copy)]
struct Route {
    source: Option<&'static Warehouse>,
    destination: &'static Warehouse,
}

impl Route {
    fn name(self) -> String {
        let from = self.source.map(|source| format!("{}_to_", source.driver));
        from.unwrap_or_default() + self.destination.driver
    }

    fn pair(self, connector: impl Fn(&Warehouse) -> Connector) -> Pair {
        let destination = connector(self.destination);
        let mut pair = match self.source {
            Some(source) => Pair::across(connector(source), destination),
            None => Pair::within(destination),
        };
        pair.change_log = self.source.unwrap_or(self.destination).driver == POSTGRES.driver;
        pair
    }

    /// Why a stand-in on this route cannot run the scenario.
    fn obstacle(self, scenario: &str) -> Option<String> {
        let source = self.source.unwrap_or(self.destination);
        let destination = self.destination.obstacle(scenario, Role::Destination);
        destination.or_else(|| source.obstacle(scenario, Role::Source))
    }

    fn run(self, scenario: Scenario, show_notes: bool) -> Result<(), Failed> {
        let reads_log = scenario.name().starts_with(CHANGE_LOG);
        let mut pair =
            self.pair(|warehouse| match reads_log && warehouse.driver == POSTGRES.driver {
                true => warehouse.connector_or(warehouses::postgres_with_log),
                false => warehouse.connector(),
            });
        pair.adapter_paths = adapter_paths();
        pair.seeds = seeds()?.unwrap_or(pair.seeds);
        if let Some(path) = std::env::var_os("ALLUVIA_REFUSALS") {
            pair.refusals.declare(&std::fs::read_to_string(path)?)?;
        }
        for note in scenario.run(&pair)?.notes.iter().filter(|_| show_notes) {
            eprintln!("{}::{}: {note}", self.name(), scenario.name());
        }
        Ok(())
    }

    fn includes(self, scenario: &Scenario) -> bool {
        let outline = |route: Route| route.pair(|warehouse| Connector::new(warehouse.driver));
        let slow =
            self.source.is_some_and(Warehouse::is_emulated) || self.destination.is_emulated();
        let all = std::env::var("ALLUVIA_MATRIX").is_ok_and(|which| which == "all");
        if scenario.name().starts_with(CHANGE_LOG) {
            return scenario.applies_to(&outline(self))
                && (!slow || all || is_among_the_first(&scenario.name()));
        }
        let crosses = !scenario.applies_to(&outline(Route { source: None, ..self }))
            || CROSSING.iter().any(|start| scenario.name().starts_with(start));
        let sampled = self.source.is_none() && is_among_the_first(&scenario.name());
        let wanted = self.joins_partners() || scenario.name().ends_with(EXTREME_VALUES);
        scenario.applies_to(&outline(self)) && wanted && (!slow || all || crosses || sampled)
    }

    fn joins_partners(self) -> bool {
        let lists =
            |a: &Warehouse, b: &Warehouse| a.partners.iter().any(|it| it.driver == b.driver);
        let to = self.destination;
        self.source.is_none_or(|from| lists(from, to) || lists(to, from))
    }

    fn trials(self, arguments: &Arguments) -> impl Iterator<Item = Trial> {
        let (forced, show_notes) = (arguments.include_ignored, arguments.nocapture);
        scenarios().filter(move |scenario| self.includes(scenario)).map(move |scenario| {
            Trial::ignorable_test(format!("{}::{}", self.name(), scenario.name()), move || {
                match self.obstacle(&scenario.name()) {
                    Some(reason) if !forced => Ok(Completion::ignored_with(reason)),
                    _ => self.run(scenario, show_notes).map(|()| Completion::Completed),
                }
            })
        })
    }
}

/// Where cargo has put the plugins, which are built on first use.
fn adapter_paths() -> Vec<PathBuf> {
    Built::get().binary.parent().map(PathBuf::from).into_iter().collect()
}

fn routes() -> Vec<Route> {
    let mut routes = Vec::new();
    for &warehouse in warehouses::ALL {
        routes.push(Route { source: None, destination: warehouse });
        for &partner in warehouse.partners {
            routes.push(Route { source: Some(warehouse), destination: partner });
            routes.push(Route { source: Some(partner), destination: warehouse });
        }
        let from_postgres = Route { source: Some(&POSTGRES), destination: warehouse };
        if warehouse.driver != POSTGRES.driver && !from_postgres.joins_partners() {
            routes.push(from_postgres);
        }
    }
    routes
}

fn seeds() -> Result<Option<Range<u64>>, Failed> {
    let Ok(text) = std::env::var("ALLUVIA_SEEDS") else { return Ok(None) };
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    match (first.parse(), end.parse()) {
        (Ok(first), Ok(end)) if first < end => Ok(Some(first..end)),
        _ => Err("ALLUVIA_SEEDS must be a count, such as 100, or a range, such as 17..18".into()),
    }
}

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    let threads = || std::env::var("RUST_TEST_THREADS").ok()?.parse().ok();
    arguments.test_threads = arguments.test_threads.or_else(threads);
    let mut trials = particular::trials();
    trials.push(Trial::test("every_listed_obstacle_names_a_scenario", warehouses::check_obstacles));
    // An emulator uses one core, so each route's trials are spread evenly over the run, to keep several busy.
    let spread = |route: Route| {
        let own = Vec::from_iter(route.trials(&arguments));
        let count = own.len();
        own.into_iter().enumerate().map(move |(at, trial)| (at * 10_000 / count, trial))
    };
    let mut placed = Vec::from_iter(routes().into_iter().flat_map(spread));
    placed.sort_by_key(|(place, _)| *place);
    trials.extend(placed.into_iter().map(|(_, trial)| trial));
    libtest_mimic::run(&arguments, trials).exit_code()
}
