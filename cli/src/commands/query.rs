//! `alluvia query`: any statement or script, on any connector.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::{fs, io};

use alluvia_core::{ErrorKind, Session};
use clap::{Args, ValueEnum};

use crate::args::Opening;
use crate::context::Context;
use crate::failure::{Ended, Exit, Failure};
use crate::view::rows::{Csv, Json, Sink, Table};

#[derive(Args)]
pub(crate) struct Query {
    /// A statement, or several with `;` between them; the last one's result is printed
    #[arg(required_unless_present = "file", conflicts_with = "file")]
    sql: Option<String>,
    /// Read the SQL from a file; `-` is standard input
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Where it runs [default: the project's default connector]
    #[arg(short, long, value_name = "NAME")]
    connector: Option<String>,
    /// How rows are printed [default: table]
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    opening: Opening,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

impl Query {
    pub(super) fn execute(self, context: &Context) -> Ended {
        let console = &context.console;
        let format = match (self.format, console.json) {
            (None | Some(Format::Json), true) => Format::Json,
            (Some(_), true) => return Err(Failure::usage("--json allows no other --format")),
            (format, false) => format.unwrap_or(Format::Table),
        };
        let sql = self.file.as_deref().map(read).transpose()?.or(self.sql).unwrap_or_default();
        if sql.trim().is_empty() {
            return Err(Failure::usage("there is no SQL to run"));
        }
        let project = context.open(&self.opening)?;
        let connector = self.connector.as_deref().unwrap_or(project.default_connector());
        let session = project.connect(connector)?;
        match format {
            Format::Table => stream(session, &sql, Table::new(console), context),
            Format::Csv => stream(session, &sql, Csv::new(console), context),
            Format::Json => stream(session, &sql, Json::new(console), context),
        }
    }
}

fn read(file: &Path) -> Result<String, Box<Failure>> {
    let text = if file == "-" { io::read_to_string(io::stdin()) } else { fs::read_to_string(file) };
    let unread = |error| Failure::usage(format!("cannot read {}: {error}", file.display()));
    Ok(text.map_err(unread)?.trim_start_matches('\u{feff}').to_owned())
}

fn stream(mut session: Session<'_>, sql: &str, mut sink: impl Sink, context: &Context) -> Ended {
    let columns = session.for_each_row(sql, |columns, values| {
        sink.row(columns, values);
        let wanted = context.console.is_open() && !context.interrupt.is_raised();
        if wanted { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    if context.interrupt.is_raised() {
        return Err(Failure::new(ErrorKind::Interrupted, "the query was interrupted"));
    }
    // We release any database file first, since a slow reader of our output may take long over the last rows.
    drop(session);
    sink.finish(&columns);
    Ok(Exit::Success)
}
