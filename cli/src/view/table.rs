//! Prints aligned columns. Nothing is truncated, and there are no borders to get in the way of `grep` or `awk`.

use std::fmt::Display;

use alluvia_core::Value;
use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::text::{FAINT, PLAIN, STRONG, visible};
use crate::console::Console;

/// A cell wider than this shifts the rest of its own row, instead of widening the column for all rows.
const WIDEST_COLUMN: usize = 80;

pub(crate) struct Cell {
    text: String,
    style: Style,
    right_aligned: bool,
}

impl Cell {
    pub(crate) fn styled(style: Style, text: impl Display) -> Self {
        Self { text: visible(&text.to_string()), style, right_aligned: false }
    }

    pub(crate) fn new(text: impl Display) -> Self {
        Self::styled(PLAIN, text)
    }

    pub(crate) fn number(text: impl Display) -> Self {
        Self { right_aligned: true, ..Self::new(text) }
    }

    pub(crate) fn optional(text: Option<impl Display>) -> Self {
        text.map_or_else(|| Self::styled(FAINT, "-"), Self::new)
    }

    pub(crate) fn value(value: &Value) -> Self {
        match value {
            Value::Null => Self::styled(FAINT, "NULL"),
            Value::Integer(_) | Value::Decimal(_) | Value::Real(_) | Value::Double(_) => {
                Self::number(value)
            }
            _ => Self::new(value),
        }
    }
}

/// The width of each column and whether it is right-aligned, as measured from some rows.
pub(crate) struct Layout(Vec<(usize, bool)>);

impl Layout {
    /// Prints the headings and the rows, and gives their layout for any rows that follow.
    pub(crate) fn print(console: &Console, headings: &[impl Display], rows: &[Vec<Cell>]) -> Self {
        let headings: Vec<_> = headings.iter().map(|text| Cell::styled(STRONG, text)).collect();
        let measure = |(index, heading)| {
            let cells = || rows.iter().filter_map(move |row| row.get(index));
            let widths = cells().chain([heading]).map(|cell: &Cell| cell.text.width());
            let width = widths.filter(|width| *width <= WIDEST_COLUMN).max();
            (width.unwrap_or(WIDEST_COLUMN), cells().any(|cell| cell.right_aligned))
        };
        let layout = Self(headings.iter().enumerate().map(measure).collect());
        let lines: Vec<_> =
            [&headings].into_iter().chain(rows).map(|row| layout.line(row)).collect();
        console.result(&lines.join("\n"));
        layout
    }

    pub(crate) fn line(&self, row: &[Cell]) -> String {
        let mut line = String::new();
        // Spaces are written only before text, so that no line ends in padding.
        let mut owed = 0;
        for (Cell { text, style, .. }, (width, right_aligned)) in row.iter().zip(&self.0) {
            let spare = width.saturating_sub(text.width());
            let (before, after) = if *right_aligned { (spare, 0) } else { (0, spare) };
            owed += before;
            if !text.is_empty() {
                line += &format!("{}{style}{text}{style:#}", " ".repeat(std::mem::take(&mut owed)));
            }
            owed += after + 2;
        }
        line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_align_by_their_width_on_screen() {
        let layout = Layout(vec![(5, false), (3, true), (4, false)]);
        assert_eq!(layout.line(&[Cell::new("日本"), Cell::number(7), Cell::new("")]), "日本     7");
        assert_eq!(
            layout.line(&[Cell::new("a\n"), Cell::number(10), Cell::new("x")]),
            r"a\n     10  x"
        );
    }
}
