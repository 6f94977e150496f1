//! Adds the FROM that a state query may leave out.

use super::{Kind, Tokens};

const AFTER_FROM: &str = "where group having window qualify order limit union except intersect ;";

/// Words of an expression that are not columns.
const KEYWORDS: &str = "select distinct all as and or not is null true false case when then else \
    end in like ilike between from interval at with without current_date current_time \
    current_timestamp localtime localtimestamp current_user sysdate";

/// Words after which a name is not a column: it is an alias or a type, or it goes on from a value.
const BEFORE_OTHER_NAMES: &str = "as : ) ] at with without end null true false current_date \
    current_time current_timestamp localtime localtimestamp";

/// Gives a query that names columns but has no FROM the model's `table` to read. Any other query
/// is returned as it is.
pub(crate) fn with_implied_from(sql: &str, table: &str) -> String {
    match place_for_from(&Tokens::new(sql)) {
        Some(at) => format!("{} FROM {table}{}", &sql[..at], &sql[at..]),
        None => sql.to_owned(),
    }
}

fn place_for_from(tokens: &Tokens<'_>) -> Option<usize> {
    if !tokens.is(0, "select") {
        return None;
    }
    let (mut depth, mut subquery, mut names_columns) = (0_usize, None, false);
    let mut last = 0;
    for at in 1..tokens.0.len() {
        if tokens.is(at, "( [") {
            depth += 1;
            if tokens.is(at + 1, "select with from") {
                subquery.get_or_insert(depth);
            }
        } else if tokens.is(at, ") ]") {
            subquery = subquery.filter(|opened| *opened < depth);
            depth = depth.saturating_sub(1);
        } else if depth == 0 && tokens.is_from(at) {
            return None;
        } else if depth == 0 && tokens.is(at, AFTER_FROM) && !tokens.follows(at, "within as .") {
            break;
        } else if subquery.is_none() {
            names_columns |= is_column(tokens, at);
        }
        last = at;
    }
    names_columns.then(|| tokens.0[last].range.end)
}

fn is_column(tokens: &Tokens<'_>, at: usize) -> bool {
    if tokens.is(at, "*") {
        return tokens.follows(at, "( select ,");
    }
    // An operand follows an operator or a keyword; after a value comes an alias or a unit.
    let after_operator = tokens.kind(at - 1) == Some(Kind::Symbol) || tokens.is(at - 1, KEYWORDS);
    let is_call_or_type = tokens.is(at + 1, "(") || tokens.kind(at + 1) == Some(Kind::Constant);
    let is_date_part = at > 1 && tokens.is(at - 2, "extract dateadd datediff");
    tokens.is_name(at)
        && after_operator
        && !(is_call_or_type || is_date_part)
        && !tokens.is(at, KEYWORDS)
        && !tokens.follows(at, BEFORE_OTHER_NAMES)
}
