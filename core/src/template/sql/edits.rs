//! Puts other text in the place of a query's function calls, or of the names of its tables.

use std::ops::Range;

use super::tables::{name_at, table_positions};
use super::{Kind, Tokens};
use crate::Result;
use crate::template::{MAX_NESTING, MAX_OUTPUT, invalid};

/// A call of a function whose name has no qualifier.
pub(crate) struct Call {
    /// In lower case.
    pub name: String,
    pub arguments: Vec<String>,
    /// Whether it has a clause that only a real aggregate can have, such as `OVER` or `DISTINCT`.
    pub has_clause: bool,
}

type Replace<'a> = &'a mut dyn FnMut(&Call) -> Option<String>;

/// Replaces each call that `is_wanted` by name and for which `replace` gives a text, the innermost first.
pub(crate) fn with_calls_replaced(
    sql: &str,
    is_wanted: &dyn Fn(&str) -> bool,
    replace: Replace<'_>,
) -> Result<String> {
    let tokens = Tokens::new(sql);
    let mut calls = Calls { sql, depths: tokens.depths(), tokens, is_wanted, replace };
    calls.rewrite(0..calls.depths.len(), 0..sql.len(), 0)
}

struct Calls<'a> {
    sql: &'a str,
    tokens: Tokens<'a>,
    depths: Vec<usize>,
    is_wanted: &'a dyn Fn(&str) -> bool,
    replace: Replace<'a>,
}

impl Calls<'_> {
    /// Gives these `bytes` of the text, which hold the tokens at these `places`.
    fn rewrite(
        &mut self,
        places: Range<usize>,
        bytes: Range<usize>,
        depth: usize,
    ) -> Result<String> {
        let (mut text, mut from, mut at) = (String::new(), bytes.start, places.start);
        while at < places.end {
            let Some(close) = self.end_of_call(at, places.end) else {
                at += 1;
                continue;
            };
            text.push_str(&self.sql[from..self.tokens.0[at].range.start]);
            text.push_str(&self.call(at, close, depth)?);
            if depth > MAX_NESTING || text.len() > MAX_OUTPUT {
                return Err(too_deep());
            }
            (from, at) = (self.tokens.0[close].range.end, close + 1);
        }
        Ok(text + &self.sql[from..bytes.end])
    }

    /// The place of the closing bracket, if a wanted call starts at `at`.
    fn end_of_call(&self, at: usize, end: usize) -> Option<usize> {
        let tokens = &self.tokens;
        let is_call = tokens.kind(at) == Some(Kind::Word)
            && tokens.is(at + 1, "(")
            && !tokens.follows(at, ".")
            && (self.is_wanted)(&tokens.name(at));
        is_call.then(|| (at + 2..end).find(|next| self.depths[*next] <= self.depths[at]))?
    }

    fn call(&mut self, at: usize, close: usize, depth: usize) -> Result<String> {
        if depth > MAX_NESTING {
            return Err(too_deep());
        }
        let is_comma =
            |next: &usize| self.depths[*next] == self.depths[at] + 1 && self.tokens.is(*next, ",");
        let ends = Vec::from_iter((at + 2..close).filter(is_comma).chain([close]));
        let (mut arguments, mut start) = (Vec::new(), at + 2);
        let (mut as_written, mut from) = (String::new(), self.tokens.0[at].range.start);
        for end in ends {
            if start < end {
                // A comment beside an argument is left out, since it could swallow what follows.
                let bytes = self.tokens.0[start].range.start..self.tokens.0[end - 1].range.end;
                let argument = self.rewrite(start..end, bytes.clone(), depth + 1)?;
                as_written.extend([&self.sql[from..bytes.start], &argument]);
                arguments.push(argument);
                from = bytes.end;
            }
            start = end + 1;
        }
        as_written.push_str(&self.sql[from..self.tokens.0[close].range.end]);
        let has_clause =
            self.tokens.is(at + 2, "distinct") || self.tokens.is(close + 1, "over filter");
        let call = Call { name: self.tokens.name(at), arguments, has_clause };
        Ok((self.replace)(&call).unwrap_or(as_written))
    }
}

fn too_deep() -> crate::Error {
    invalid("macros nest too deeply here").with_hint("work out the inner ones in a CTE")
}

/// Replaces the name of each table for which `replace` gives another. It is given the parts of the name.
pub(crate) fn with_tables_renamed(
    sql: &str,
    replace: impl Fn(&[String]) -> Option<String>,
) -> String {
    let tokens = Tokens::new(sql);
    let names = table_positions(&tokens).into_iter().filter(|at| tokens.is_name(*at));
    let edits = names.filter_map(|at| {
        let (parts, end) = name_at(&tokens, at);
        let last = &tokens.0[end.min(tokens.0.len()) - 1];
        Some((tokens.0[at].range.start..last.range.end, replace(&parts)?))
    });
    with_ranges_replaced(sql, edits.collect())
}

/// The text with each range replaced. A range that overlaps an earlier one is left out.
pub(super) fn with_ranges_replaced(sql: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(range, _)| range.start);
    let (mut replaced, mut from) = (String::new(), 0);
    for (range, new) in edits {
        if range.start >= from {
            replaced.extend([&sql[from..range.start], &new]);
            from = range.end;
        }
    }
    replaced + &sql[from..]
}
