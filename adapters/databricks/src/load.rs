//! Loads rows as Parquet files through a volume, or with `INSERT` if the connector has none.

use std::time::Duration;

use alluvia_plugin_sdk::arrow_array::RecordBatch;
use alluvia_plugin_sdk::parquet::Files;
use alluvia_plugin_sdk::{
    Column, Dialect, Error, ErrorKind, Incoming, Inserts, Result, TableName, Transfers,
};

use crate::api::Api;
use crate::api::files::VolumePath;
use crate::api::statements::Names;
use crate::dialect::literal::{string, typed};
use crate::dialect::{DatabricksSql, quoted};
use crate::{steps, types, unique};

const UPLOADS: usize = 4;
/// A statement may have 16 MiB, but the time to plan it grows faster than its size.
const STATEMENT_BYTES: usize = 1 << 20;
/// A folder of this age belongs to a run that was killed.
const ABANDONED: Duration = Duration::from_secs(3 * 24 * 3600);

#[derive(Default)]
pub(crate) struct Loader {
    swept: bool,
}

impl Loader {
    pub(crate) fn load(&mut self, api: &Api, table: &TableName, rows: Incoming) -> Result<u64> {
        let Some(volume) = &api.config.volume else { return insert(api, table, rows) };
        let loads = VolumePath(volume.clone()).join("alluvia-loads");
        let (folder, columns) = (loads.join(&unique::name()), rows.columns().to_vec());
        let mut files = Vec::new();
        let uploaded = upload(api, &folder, rows, &mut files);
        if files.is_empty() {
            return uploaded.map(|()| 0);
        }
        let loaded = uploaded.and_then(|()| copy(api, table, &columns, &folder));
        if let (Err(error), Ok(_)) = (folder.remove(api, &files), &loaded) {
            api.host.warn(format!("cannot remove {}: {error}", folder.text()));
        }
        if loaded.is_ok() && !std::mem::replace(&mut self.swept, true) {
            // A failure is ignored: another run may be removing them too, and the next tries again.
            let _ = sweep(api, &loads);
        }
        loaded
    }
}

fn insert(api: &Api, table: &TableName, rows: Incoming) -> Result<u64> {
    let mut sent = 0;
    Inserts::new(&DatabricksSql, STATEMENT_BYTES).with_literal(&typed).load(table, rows, |sql| {
        sent += 1;
        if sent == 2 {
            api.host.warn("loading by INSERT is slow: give the connector a `volume`");
        }
        steps::execute(api, sql, Names::Qualified)
    })
}

/// Encodes files on this thread while others upload them, and notes the name of each.
fn upload(api: &Api, folder: &VolumePath, rows: Incoming, names: &mut Vec<String>) -> Result<()> {
    let uploads = Files::new(rows, api.config.file_bytes).with(by_position).map(|file| {
        let (file, name) = (file?, format!("part-{}.parquet", names.len()));
        let (api, path) = (api.clone(), folder.join(&name));
        names.push(name);
        Ok(move || path.upload(&api, file.bytes))
    });
    Transfers::new(UPLOADS, uploads).collect()
}

/// Names the columns by position, since Spark refuses some names in a Parquet file.
fn by_position(batch: RecordBatch) -> Result<RecordBatch> {
    types::refuse_infinities(&batch)?;
    let arrays = batch.columns().iter().enumerate();
    RecordBatch::try_from_iter_with_nullable(
        arrays.map(|(at, array)| (format!("c{at}"), array.clone(), true)),
    )
    .map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))
}

fn copy(api: &Api, table: &TableName, columns: &[Column], folder: &VolumePath) -> Result<u64> {
    let named =
        columns.iter().enumerate().map(|(at, column)| format!("c{at} AS {}", quoted(&column.name)));
    // Without the option, dates before 1582 would be read as Julian.
    let sql = format!(
        "COPY INTO {} FROM (SELECT {} FROM {}) FILEFORMAT = PARQUET \
         FORMAT_OPTIONS ('datetimeRebaseMode' = 'CORRECTED')",
        DatabricksSql.table(table),
        named.collect::<Vec<_>>().join(", "),
        string(&folder.text())
    );
    Ok(steps::execute(api, &sql, Names::Qualified)?.rows.unwrap_or(0))
}

fn sweep(api: &Api, loads: &VolumePath) -> Result<()> {
    let mut names = loads.list(api)?;
    names.retain(|name| unique::age(name).is_some_and(|age| age > ABANDONED));
    let mut folders = names.iter().map(|name| loads.join(name));
    folders.try_for_each(|folder| folder.remove(api, &folder.list(api)?))
}
