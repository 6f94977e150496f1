//! Copies a database's file while it is open, and perhaps while another run of this process writes to it.
//!
//! The file without its log is the database as of its last checkpoint. DuckDB leaves the blocks of that checkpoint alone until
//! the file's header names a later one, since it must survive a crash. So a copy is whole if the header has stayed the same.
//! No checkpoint can be taken while another connection is in the middle of a write.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek};
use std::path::Path;
use std::time::Duration;

use alluvia_plugin_sdk::{Error, ErrorKind, Host, Result};

use super::contents::{FULL_NAME, IS_STAGE};
use super::{log_of, remove_with_log, unwritable};
use crate::client::Client;
use crate::dialect::quoted;
use crate::driver::Connection;
use crate::raw;

/// The file's own header, and the two in which checkpoints take turns.
const HEADER_BYTES: u64 = 3 * 4096;

/// How much is copied between two looks for a cancel.
const PIECE_BYTES: u64 = 256 << 20;

const ATTACHED: &str = "_alv_published";

const PAUSE: Duration = Duration::from_millis(50);

/// Writes a database to `draft` that has all that is committed, needs no log, and has no stages.
pub(super) fn take(client: &mut Client, file: &File, draft: &Path, host: &Host) -> Result<()> {
    let mut may_rebuild = true;
    loop {
        match client.connection.run("CHECKPOINT") {
            Err(error) if error.message.contains("Cannot CHECKPOINT") => {
                // Should a table not be fit for this, the other writer has to finish first.
                if std::mem::take(&mut may_rebuild) && rebuild(client, draft, host).is_ok() {
                    return drop_stages(draft);
                }
            }
            Err(error) => return Err(error),
            Ok(()) => {
                let before = header(file).map_err(unwritable)?;
                copy(file, draft, host)?;
                if header(file).map_err(unwritable)? == before {
                    return drop_stages(draft);
                }
            }
        }
        host.sleep(PAUSE)?;
    }
}

/// Has DuckDB write every table anew, which is slower than copying the file, but needs no checkpoint.
fn rebuild(client: &mut Client, draft: &Path, host: &Host) -> Result<()> {
    // Another connection that lists the catalog keeps an attached file open and locked after it is detached. So that file is
    // not the draft, and is copied in its turn.
    let attached = draft.with_extension("rebuilt.duckdb");
    let version = client.connection.text(
        "SELECT rtrim(tags['storage_version'], '+') FROM duckdb_databases() WHERE database_name = current_database()",
    )?;
    let (path, version) = (quoted(&attached.to_string_lossy()), quoted(&version));
    let fill = format!(
        "COPY FROM DATABASE \"{}\" TO {ATTACHED}",
        client.catalog.as_str().replace('"', "\"\"")
    );
    client
        .connection
        .run(&format!("ATTACH {path} AS {ATTACHED} (TYPE duckdb, STORAGE_VERSION {version})"))?;
    let copied = client
        .atomically(|connection| connection.run(&fill))
        .and_then(|()| client.connection.run(&format!("CHECKPOINT {ATTACHED}")))
        .and_then(|()| copy(&File::open(&attached).map_err(unwritable)?, draft, host));
    let detached = client.connection.run_uninterrupted(&format!("DETACH {ATTACHED}"));
    remove_with_log(&attached).map_err(unwritable).and(detached).and(copied)
}

fn header(mut file: &File) -> io::Result<Vec<u8>> {
    let mut header = Vec::new();
    file.rewind()?;
    file.take(HEADER_BYTES).read_to_end(&mut header)?;
    Ok(header)
}

fn copy(mut file: &File, draft: &Path, host: &Host) -> Result<()> {
    let mut options = OpenOptions::new();
    // Others may read it once it has the permissions of the file that it replaces.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let create = |()| options.write(true).create_new(true).open(draft);
    let mut copy =
        remove_with_log(draft).and_then(|()| file.rewind()).and_then(create).map_err(unwritable)?;
    while io::copy(&mut file.take(PIECE_BYTES), &mut copy).map_err(unwritable)? > 0 {
        host.check()?;
    }
    Ok(())
}

fn drop_stages(draft: &Path) -> Result<()> {
    let options =
        [("threads", "1".to_owned()), ("autoinstall_known_extensions", "false".to_owned())];
    let connection = Connection::open(&raw::Database::open(&draft.to_string_lossy(), &options)?)?;
    let stages = format!("SELECT {FULL_NAME} FROM duckdb_tables() WHERE {IS_STAGE}");
    for stage in connection.texts(&stages)?.concat() {
        connection.run(&format!("DROP TABLE {stage}"))?;
    }
    connection.run("CHECKPOINT")?;
    drop(connection);
    match log_of(draft).metadata().is_ok_and(|log| log.len() > 0) {
        true => Err(Error::new(ErrorKind::Internal, "DuckDB left a log beside the copy")),
        false => Ok(()),
    }
}
