//! The Arrow side of the protocol, shared by the host and the SDK. Each side compiles its own
//! copy against its own Arrow; only the C stream passes between them.

mod build;
mod read;
mod schema;
mod stream;

pub use build::array_of;
pub use read::value_at;
pub use schema::{field, schema};
pub use stream::{Batches, export, import};
