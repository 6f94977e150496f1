//! Formats results as text. All data is escaped with [`text::visible`] before it is printed.

pub(crate) mod check;
pub(crate) mod diagnostic;
mod held;
pub(crate) mod live;
pub(crate) mod progress;
pub(crate) mod report;
pub(crate) mod rounds;
pub(crate) mod rows;
mod source_line;
pub(crate) mod status;
pub(crate) mod table;
pub(crate) mod tests;
pub(crate) mod text;
