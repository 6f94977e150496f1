//! Tells a spreadsheet's row of totals from a row of data, by its label and by whether its numbers add up.

use crate::project::Spelling;
use crate::run::contract::plain_number;

/// The words with which the label of a totals row begins, in the most common languages.
const LABELS: &str =
    "total totals totale totaal totalt grand subtotal sum summe summa suma somme gesamt";

/// The relative tolerance of a total, which is often the sum of numbers that were rounded afterwards.
const ROUNDING: f64 = 0.005;

pub(super) enum Verdict {
    Data,
    Totals,
    /// The last row is labelled as a total but does not add up, as with a company named Total.
    Doubtful,
}

/// The running sums of one column. They are NaN if a number could not be parsed.
#[derive(Clone, Default)]
struct Sum {
    all: f64,
    since_subtotal: f64,
    has_text: bool,
    has_gaps: bool,
}

pub(super) struct Sums<'a> {
    spelling: &'a Spelling,
    columns: Vec<Sum>,
    rows: u64,
}

/// Whether a cell starts with a digit, after any sign or currency. Dates count too, since neither is a name.
pub(super) fn looks_numeric(cell: &str) -> bool {
    cell.trim_start_matches(['-', '(', '$', '€', '£']).starts_with(|c: char| c.is_ascii_digit())
}

impl<'a> Sums<'a> {
    pub(super) fn new(spelling: &'a Spelling) -> Self {
        Self { spelling, columns: Vec::new(), rows: 0 }
    }

    /// Classifies the next row, and adds it to the sums unless it is a row of totals.
    pub(super) fn classify(&mut self, cells: &[String], is_last: bool) -> Verdict {
        self.columns.resize(self.columns.len().max(cells.len()), Sum::default());
        let verdict = self.verdict(cells, is_last);
        if let Verdict::Totals = verdict {
            self.columns.iter_mut().for_each(|sum| sum.since_subtotal = 0.0);
            return verdict;
        }
        self.rows += 1;
        for (sum, cell) in self.columns.iter_mut().zip(cells) {
            sum.has_gaps |= cell.is_empty();
            if !looks_numeric(cell) {
                sum.has_text |= !cell.is_empty();
            } else if !sum.all.is_nan() {
                let value = number(cell, self.spelling);
                (sum.all, sum.since_subtotal) = (sum.all + value, sum.since_subtotal + value);
            }
        }
        verdict
    }

    fn verdict(&self, cells: &[String], is_last: bool) -> Verdict {
        let row = || cells.iter().zip(&self.columns);
        let mut filled = row().filter(|(cell, _)| !cell.is_empty()).peekable();
        let label = filled.next_if(|(cell, _)| is_label(cell));
        if !is_last && label.is_none() {
            return Verdict::Data;
        }
        let figures: Vec<_> = filled.collect();
        if figures.is_empty() || !figures.iter().all(|(cell, _)| looks_numeric(cell)) {
            return Verdict::Data;
        }
        let adds_up = |(cell, sum): &(&String, &Sum)| {
            let value = number(cell, self.spelling);
            let is_near = |sum: f64| (value - sum).abs() < sum.abs() * ROUNDING;
            is_near(sum.all) || is_near(sum.since_subtotal)
        };
        let has_new_gap = cells.len() < self.columns.len()
            || row().any(|(cell, sum)| cell.is_empty() && !sum.has_gaps);
        let is_totals = match label {
            None => self.rows > 1 && has_new_gap && figures.iter().all(adds_up),
            Some(_) if !is_last => self.rows > 1 && figures.iter().any(adds_up),
            Some((_, column)) => {
                let is_odd = has_new_gap || !column.has_text;
                let is_unknown = figures.iter().any(|(_, sum)| sum.all.is_nan());
                self.rows > 0 && (is_odd || is_unknown || figures.iter().any(adds_up))
            }
        };
        match (is_totals, label) {
            (true, _) => Verdict::Totals,
            (false, Some(_)) if is_last => Verdict::Doubtful,
            _ => Verdict::Data,
        }
    }
}

/// Whether the text starts with one of [`LABELS`], as in `Total (2 rows)`.
fn is_label(cell: &str) -> bool {
    if !cell.starts_with(['t', 'T', 's', 'S', 'g', 'G']) {
        return false;
    }
    let mut words = cell.split(|c: char| !c.is_alphabetic());
    let word = words.next().unwrap_or_default();
    let is_place = word.eq_ignore_ascii_case("grand")
        && !words.next().is_some_and(|next| next.eq_ignore_ascii_case("total"));
    !is_place && LABELS.split(' ').any(|label| label.eq_ignore_ascii_case(word))
}

fn number(cell: &str, spelling: &Spelling) -> f64 {
    let usual = cell.parse().ok().filter(|_| spelling.decimal_separator != Some(','));
    usual.or_else(|| plain_number(cell, spelling)?.parse().ok()).unwrap_or(f64::NAN)
}
