//! Checks the cells that DuckDB read against the text that they came from.
//!
//! DuckDB's reader accepts mixed line endings only in a mode in which it also silently drops whatever follows a stray
//! quote. It also does not say which cells were quoted, which we need to know because those keep their spaces.

pub(super) struct Dialect {
    pub delim: String,
    pub quote: Option<char>,
    pub escape: Option<char>,
    pub comment: Option<char>,
}

pub(super) fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r')
}

impl Dialect {
    /// Returns which cells are quoted in `text` and the text after the last one, or `None` if they do not match it.
    pub(super) fn check<'t>(
        &self,
        text: &'t str,
        cells: &[String],
    ) -> Option<(Vec<bool>, &'t str)> {
        let (mut rest, mut quoted) = (text, Vec::with_capacity(cells.len()));
        for cell in cells {
            if !quoted.is_empty() {
                rest = rest.strip_prefix(&self.delim)?;
            }
            let start = rest.strip_prefix(' ').filter(|_| self.delim != " ").unwrap_or(rest);
            let inside = self.quote.and_then(|quote| start.strip_prefix(quote));
            quoted.push(inside.is_some());
            rest = match inside {
                Some(inside) => self.after_quoted(inside, cell)?,
                None => rest.strip_prefix(cell.as_str())?,
            };
        }
        let is_comment = self.comment.is_some_and(|mark| rest.trim_start().starts_with(mark));
        let rest = if is_comment { "" } else { rest };
        (rest.is_empty() || rest.starts_with(&self.delim)).then_some((quoted, rest))
    }

    /// Returns the text after the closing quote of `cell`. Unlike the cell, the text has no empty lines and no CRs.
    fn after_quoted<'t>(&self, mut rest: &'t str, mut cell: &str) -> Option<&'t str> {
        let is_plain = !cell.contains(self.quote?) && !cell.contains(self.escape?);
        if let Some(after) = rest.strip_prefix(cell).filter(|_| is_plain) {
            (rest, cell) = (after, "");
        }
        for c in cell.chars().filter(|c| !is_break(*c)) {
            rest = rest.trim_start_matches('\n');
            let is_special = [self.quote, self.escape].contains(&Some(c));
            let escaped =
                self.escape.filter(|_| is_special).and_then(|escape| rest.strip_prefix(escape));
            rest =
                escaped.and_then(|rest| rest.strip_prefix(c)).or_else(|| rest.strip_prefix(c))?;
        }
        let rest = rest.trim_start_matches('\n').strip_prefix(self.quote?)?;
        Some(if self.delim.starts_with(' ') { rest } else { rest.trim_start_matches(' ') })
    }

    /// Trims an unquoted cell. It also removes quotes, which DuckDB overlooks when several spaces come before them.
    pub(super) fn trimmed(&self, cell: String) -> String {
        let trimmed = cell.trim();
        let inside = |quote| {
            trimmed.strip_prefix(quote)?.strip_suffix(quote).filter(|it| !it.contains(quote))
        };
        match self.quote.and_then(inside) {
            None if trimmed.len() == cell.len() => cell,
            inside => inside.unwrap_or(trimmed).to_owned(),
        }
    }
}
