//! A model's state query, and the moment at which it runs.

use std::sync::LazyLock;

use alluvia_abi::{Query, Render, Value};
use regex_lite::Regex;

use crate::connect::Connections;
use crate::context::Context;
use crate::ledger::Built;
use crate::project::{Model, StateQuery};
use crate::run::Task;
use crate::template::with_implied_from;
use crate::{Error, Result};

/// Signs that a state query depends on more than one table.
static DEPENDS_ON_MORE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let signs = [
        // The query reads the previous run's state, or the time of this run.
        r"\{[^}]*\b(state|incremental|is_incremental|now|run_started_at)\b",
        // It reads the clock, or a random value.
        r"\b(current_(date|time\w*)|local(time|timestamp)|sysdate)\b",
        r"\b(now|today|get\w*date|sys\w*time\w*|\w+_timestamp|rand\w*|\w*uuid\w*|nextval)\s*\(\s*[)']",
        // It reads a second table.
        r"\bfrom\b.*(,|\b(from|join)\b)",
    ];
    Regex::new(&format!("(?is){}", signs.join("|"))).ok()
});

impl<'a> Task<'a> {
    fn state_query(&self, on_output: bool) -> Option<&'a StateQuery> {
        let query = self.model.state_query()?;
        ((query.connector == self.model.output) == on_output).then_some(query)
    }

    /// Whether the state is read from the connector that holds the table.
    pub(crate) fn has_own_state(&self) -> bool {
        self.state_query(true).is_some()
    }

    /// Takes a state that is read from the table's connector. This follows a write.
    pub(crate) fn update_state(
        &self,
        conns: &mut Connections<'_>,
        built: &mut Built,
        context: Context<'_>,
    ) -> Result<()> {
        self.state_query(true)
            .map_or(Ok(()), |query| take(self.model, query, conns, built, context))
    }

    /// Takes a state that is read from another connector. This comes before the rows are read,
    /// since a state taken later would pass over the rows that arrive meanwhile.
    pub(super) fn take_outside_state(
        &self,
        conns: &mut Connections<'_>,
        built: &mut Built,
        context: Context<'_>,
    ) -> Result<()> {
        self.state_query(false)
            .map_or(Ok(()), |query| take(self.model, query, conns, built, context))
    }

    /// Whether the state is a fact of the table alone, so that it can be taken at any time.
    pub(super) fn state_follows_table(&self) -> bool {
        let Some(query) = self.state_query(true) else { return false };
        let depends_on_more =
            |text: &str| DEPENDS_ON_MORE.as_ref().is_none_or(|signs| signs.is_match(text));
        let reads_table =
            |sql: String| !depends_on_more(&sql) && self.reads_target(&sql).unwrap_or(false);
        !depends_on_more(query.sql.text())
            && rendered(self.model, query, self.context()).is_ok_and(reads_table)
    }
}

fn rendered(model: &Model, query: &StateQuery, context: Context<'_>) -> Result<String> {
    let sql = context.query(&query.sql, &query.connector)?;
    if query.connector != model.output {
        return Ok(sql);
    }
    let connector = context.project.connector(&query.connector)?;
    Ok(with_implied_from(&sql, &connector.render(Render::Table(connector.address(model)?.table))?))
}

/// Runs a state query, and stores its one row in `built`.
fn take(
    model: &Model,
    query: &StateQuery,
    conns: &mut Connections<'_>,
    built: &mut Built,
    context: Context<'_>,
) -> Result<()> {
    let sql = rendered(model, query, context)?;
    let placed = |error: Error| error.context("the state query").at(query.sql.location().clone());
    let rows = conns.get(&query.connector)?.fetch_at_most(Query::Sql(sql), 1).map_err(placed)?;
    let Some(mut rows) = rows else {
        let error = Error::data("it gave more than one row");
        return Err(placed(error.with_hint("use an aggregate, such as MAX")));
    };
    // A query with no row counts as NULL in each column, as an aggregate of nothing does.
    let values = rows.values.pop().into_iter().flatten().chain(std::iter::repeat(Value::Null));
    built.state = Some(rows.columns.into_iter().map(|column| column.name).zip(values).collect());
    built.state_is_stale = false;
    Ok(())
}
