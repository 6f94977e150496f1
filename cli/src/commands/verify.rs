//! `alluvia verify`: each table against what a full rebuild would give.

use alluvia_core::{DifferentRow, Verdict, Verification, VerifyOptions};
use clap::Args;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::args::{Opening, Selecting};
use crate::console::Console;
use crate::context::Context;
use crate::failure::{Ended, Exit};
use crate::view::progress::aside;
use crate::view::text::{
    BAD, FAINT, GOOD, HELPFUL, PLAIN, STRONG, counted, paint, shortened, tally, word,
};

const LONGEST_SAMPLE: usize = 300;

#[derive(Args)]
pub(crate) struct Verify {
    #[command(flatten)]
    selecting: Selecting,
    /// Compare only the rows that pass this SQL condition
    #[arg(long = "where", value_name = "CONDITION")]
    slice: Option<String>,
    /// Do not compare this column, such as a load time; may be repeated
    #[arg(long = "ignore-column", value_name = "NAME", value_delimiter = ',')]
    ignored_columns: Vec<String>,
    /// Mend the missing and different rows, in one transaction for each table
    #[arg(long)]
    repair: bool,
    /// Also delete the rows that a rebuild would not give, which may be history that the source has
    /// purged
    #[arg(long, requires = "repair")]
    delete_extra: bool,
    #[command(flatten)]
    opening: Opening,
}

impl Verify {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let (console, mut options) = (&context.console, VerifyOptions::default());
        options.selection = self.selecting.selection();
        (options.slice, options.ignored_columns) = (self.slice, self.ignored_columns);
        (options.repair, options.delete_extra) = (self.repair, self.delete_extra);
        let models =
            context.open(&self.opening)?.verify(&options, |event| aside(console, event))?;
        let count = |verdict| models.iter().filter(|model| model.verdict == verdict).count() as u64;
        let sound = count(Verdict::Drifted) + count(Verdict::Failed) == 0;
        if console.json {
            console.document(&json!({"models": models}));
            return Ok(Exit::success_if(sound));
        }

        let width = models.iter().map(|found| found.model.width()).max().unwrap_or(0);
        models.iter().for_each(|found| print(console, found, width));
        use Verdict::{Drifted, Equal, Failed, Repaired, Skipped};
        let verdicts = [Equal, Repaired, Drifted, Failed, Skipped].map(|it| (count(it), word(it)));
        let counts = tally(verdicts.iter().map(|(count, word)| (*count, word.as_str())));
        let counts = paint(if sound { GOOD } else { BAD }, counts);
        console.result(&format!("{}: {counts}", counted(models.len() as u64, "model")));
        let mendable = models.iter().any(|found| found.missing.count + found.different.count > 0);
        if mendable && !options.repair {
            let hint = "`--repair` mends the missing and different rows, except in a snapshot";
            console.note(&paint(HELPFUL, hint));
        }
        if models.iter().any(|found| found.extra.count > 0) && !options.delete_extra {
            let hint = "extra rows may be history that the source has purged; \
                        `--repair --delete-extra` deletes them, except in a snapshot";
            console.note(&paint(HELPFUL, hint));
        }
        Ok(Exit::success_if(sound))
    }
}

fn print(console: &Console, found: &Verification, width: usize) {
    let style = match found.verdict {
        Verdict::Equal | Verdict::Repaired => GOOD,
        Verdict::Skipped => FAINT,
        _ => BAD,
    };
    let Verification { missing, different, extra, .. } = found;
    let drift =
        [(missing.count, "missing"), (different.count, "different"), (extra.count, "extra")];
    let repaired = found.repaired.map(|rows| {
        tally([(rows.inserted, "inserted"), (rows.updated, "updated"), (rows.deleted, "deleted")])
    });
    let ignored = Some(found.ignored_columns.join(", ")).filter(|names| !names.is_empty());
    let details = [
        (found.verdict == Verdict::Skipped).then(|| {
            found.warnings.first().map_or("a view holds no rows", |why| &why.message).to_owned()
        }),
        Some(tally(drift)).filter(|counts| !counts.is_empty()),
        repaired,
        ignored.map(|names| format!("not compared: {names}")),
    ];
    let details: Vec<_> = details.into_iter().flatten().collect();
    let name = paint(STRONG, &found.model) + &" ".repeat(width - found.model.width());
    let verdict = paint(style, format!("{:<8}", word(found.verdict)));
    console.result(format!("{verdict}  {name}  {}", paint(PLAIN, details.join("; "))).trim_end());

    let samples = (missing.samples.iter().map(|row| ("missing", row.to_string())))
        .chain(different.samples.iter().map(|row| ("different", difference(row))))
        .chain(extra.samples.iter().map(|row| ("extra", row.to_string())));
    for (label, row) in samples {
        let (label, row) = (format!("{label:<9}"), shortened(&row, LONGEST_SAMPLE));
        console.result(&format!("    {}  {}", paint(FAINT, label), paint(PLAIN, row)));
    }
    if let Some(error) = &found.error {
        console.error(&found.model, error);
    }
}

fn difference(row: &DifferentRow) -> String {
    if row.table.is_empty() {
        return format!("{}: the table has another number of rows", row.key);
    }
    format!("{}: the table has {}; a rebuild gives {}", row.key, row.table, row.rebuild)
}
