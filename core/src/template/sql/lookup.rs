//! Takes apart the expressions by which a follower maps its inputs' rows to its key.

use super::rows::AGGREGATES;
use super::{Kind, Tokens};

/// An expression with one subquery of the form `(SELECT value FROM tables WHERE filter)`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Lookup {
    /// The text on each side of the subquery's brackets.
    pub before: String,
    pub after: String,
    pub value: String,
    pub tables: String,
    pub filter: String,
    /// Whether it picks one of several rows by `MAX` or its like, which `value` leaves out.
    pub picks: bool,
}

impl Lookup {
    pub(crate) fn of(sql: &str) -> Option<Self> {
        let tokens = Tokens::new(sql);
        let (depths, places) = (tokens.depths(), 0..tokens.0.len());
        let [select] = places.clone().filter(|at| tokens.is(*at, "select")).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let open = select.checked_sub(1).filter(|at| {
            tokens.is(*at, "(") && !tokens.follows(*at, "exists in any all some array")
        })?;
        let close = (select..places.end).find(|at| depths[*at] < depths[select])?;
        let clause = |words| {
            (select..close).find(|at| {
                depths[*at] == depths[select] && tokens.is(*at, words) && !tokens.is(at + 1, "(")
            })
        };
        let from =
            (select..close).find(|at| depths[*at] == depths[select] && tokens.is_from(*at))?;
        let filter =
            (from..close).find(|at| depths[*at] == depths[select] && tokens.is(*at, "where"))?;
        let others = "group order having qualify limit top fetch offset over left right full outer anti asof positional";

        let mut value = select + 1 + usize::from(tokens.is(select + 1, "distinct"))..from;
        let picks = tokens.is(value.start, "max min any_value")
            && tokens.is(value.start + 1, "(")
            && (value.start + 2..from - 1).all(|at| depths[at] > depths[select]);
        if picks {
            value = value.start + 2..from - 1;
        }
        let is_aggregate = |at: usize| {
            (tokens.is(at, AGGREGATES) && tokens.is(at + 1, "(")) || tokens.is(at, "over")
        };
        if clause(others).is_some() || value.clone().any(is_aggregate) {
            return None;
        }
        let text = |first: usize, end: usize| {
            (first < end)
                .then(|| sql[tokens.0[first].range.start..tokens.0[end - 1].range.end].to_owned())
        };
        Some(Self {
            before: sql[..tokens.0[open].range.start].to_owned(),
            after: sql[tokens.0[close].range.end..].to_owned(),
            value: text(value.start, value.end)?,
            tables: text(from + 1, filter)?,
            filter: text(filter + 1, close)?,
            picks,
        })
    }

    /// Whether the expression's value is just that of the one row which it finds.
    pub(crate) fn is_plain(&self) -> bool {
        !self.picks && self.before.trim().is_empty() && self.after.trim().is_empty()
    }
}

/// A name that may be a column's, in lower case.
#[derive(Debug, PartialEq)]
pub(crate) struct Reference {
    pub qualifier: Option<String>,
    pub name: String,
}

pub(crate) fn references(sql: &str) -> Vec<Reference> {
    let tokens = Tokens::new(sql);
    let reference = |at: usize| Reference {
        qualifier: (at > 1 && tokens.follows(at, ".")).then(|| tokens.name(at - 2)),
        name: tokens.name(at),
    };
    (0..tokens.0.len())
        .filter(|at| tokens.is_name(*at) && !tokens.is(at + 1, "("))
        .map(reference)
        .collect()
}

/// If an expression only rounds a column down to a date, that column, and the most days that the rounding takes off.
pub(crate) fn truncated_column(sql: &str) -> Option<(String, i32)> {
    let tokens = Tokens::new(sql);
    let (mut column, mut days) = (None, None);
    for at in 0..tokens.0.len() {
        let is_unit = tokens.kind(at) == Some(Kind::Constant) || column.is_some();
        let span = match tokens.name(at).trim_matches('\'') {
            "(" | ")" | "," | ":" => continue,
            "cast" | "date_trunc" | "timestamp_trunc" if tokens.is(at + 1, "(") => continue,
            "as" if tokens.kind(at) == Some(Kind::Word) => continue,
            "date" if tokens.is(at + 1, "(") || tokens.follows(at, "as :") => 1,
            "hour" | "day" if is_unit => 1,
            "week" if is_unit => 7,
            "month" if is_unit => 31,
            "quarter" if is_unit => 92,
            "year" if is_unit => 366,
            name if tokens.is_name(at) && column.is_none() && !tokens.is(at + 1, "(") => {
                column = Some(name.to_owned());
                continue;
            }
            _ => return None,
        };
        days = Some(days.unwrap_or(0) + span);
    }
    column.zip(days)
}
