//! The calls into DuckDB's C API for which the `duckdb` crate has no wrapper.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char};
use std::ptr::null_mut;
use std::sync::{Arc, LazyLock};

use alluvia_plugin_sdk::{Error, ErrorKind, Identifier, Result};
use duckdb::core::{DataChunkHandle, LogicalTypeHandle};
use duckdb::ffi;
use duckdb::vtab::arrow::WritableVector;

use crate::catalog::QualifiedName;
use crate::error::{classify, from_driver};

/// A handle and the function that destroys it.
struct Owned<T>(T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: nothing else owns the handle, and DuckDB's destructors accept a null one.
        unsafe { (self.1)(&raw mut self.0) }
    }
}

/// A handle of a kind that DuckDB guards with locks of its own.
struct Shared<T>(Owned<T>);

// SAFETY: only instances and their cache are wrapped, and any thread may use those at any time.
unsafe impl<T> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Shared<T> {}

/// An instance of DuckDB. It closes when this and all its connections are gone.
pub(crate) struct Database(Shared<ffi::duckdb_database>);

/// What a name stands for in the catalog.
pub(crate) enum Entry {
    Table(Vec<(Identifier, LogicalTypeHandle)>),
    View,
    Missing,
}

impl Database {
    /// Opens an instance through DuckDB's instance cache, which the crate does not use. Instances
    /// of one cache know each other's files, so an `ATTACH` cannot open a file twice and corrupt it.
    pub(crate) fn open(path: &str, options: &[(&str, String)]) -> Result<Arc<Self>> {
        static CACHE: LazyLock<Shared<ffi::duckdb_instance_cache>> = LazyLock::new(|| {
            // SAFETY: the call has no preconditions.
            let cache = unsafe { ffi::duckdb_create_instance_cache() };
            Shared(Owned(cache, ffi::duckdb_destroy_instance_cache))
        });
        let mut config = Owned(null_mut(), ffi::duckdb_destroy_config);
        let mut database = Owned(null_mut(), ffi::duckdb_close);
        let (path, mut error) = (c_string(path)?, null_mut());
        // SAFETY: every pointer is to a live local, and a failed open allocates its message.
        unsafe {
            ffi::duckdb_create_config(&raw mut config.0);
            for (name, value) in options {
                let (key, value) = (c_string(name)?, c_string(value)?);
                if ffi::duckdb_set_config(config.0, key.as_ptr(), value.as_ptr()) != SUCCESS {
                    let message = format!("DuckDB refused the value of its setting `{name}`");
                    return Err(Error::new(ErrorKind::Config, message));
                }
            }
            let (cache, out) = (CACHE.0.0, &raw mut database.0);
            if ffi::duckdb_get_or_create_from_cache(cache, path.as_ptr(), out, config.0, &mut error)
                != SUCCESS
            {
                return Err(classify(&take_string(error)));
            }
        }
        Ok(Arc::new(Self(Shared(database))))
    }

    /// Opens a connection, which must be dropped before the instance.
    pub(crate) fn connect(&self) -> Result<duckdb::Connection> {
        // SAFETY: the instance is open, and every caller keeps it so while it has the connection.
        unsafe { duckdb::Connection::open_from_raw(self.0.0.0) }.map_err(from_driver)
    }

    /// Looks up one name, which SQL can do only by listing the whole catalog or by failing. The
    /// crate hides the handles of its connections, so this uses a new one. It therefore sees
    /// neither temporary tables nor what has not been committed.
    pub(crate) fn look_up(&self, name: &QualifiedName<'_>) -> Result<Entry> {
        let (catalog, schema) = (c_string(name.catalog)?, c_string(name.schema)?);
        let name = c_string(name.name)?;
        let mut connection = Owned(null_mut(), ffi::duckdb_disconnect);
        let mut table = Owned(null_mut(), ffi::duckdb_table_description_destroy);
        // SAFETY: the instance is open, the description owns its error, and the names and types
        // that it returns are the caller's.
        unsafe {
            if ffi::duckdb_connect(self.0.0.0, &raw mut connection.0) != SUCCESS {
                return Err(Error::new(ErrorKind::Internal, "DuckDB refused a new connection"));
            }
            let (catalog, schema, name) = (catalog.as_ptr(), schema.as_ptr(), name.as_ptr());
            let out = &raw mut table.0;
            ffi::duckdb_table_description_create_ext(connection.0, catalog, schema, name, out);
            let error = ffi::duckdb_table_description_error(table.0);
            match (!error.is_null()).then(|| CStr::from_ptr(error).to_string_lossy()) {
                Some(error) if error.ends_with(" table") => return Ok(Entry::View),
                Some(error) if error.starts_with("No table with") => return Ok(Entry::Missing),
                Some(error) => return Err(classify(&error)),
                None => {}
            }
            let column = |at| {
                let name = take_string(ffi::duckdb_table_description_get_column_name(table.0, at));
                let ty = take_type(ffi::duckdb_table_description_get_column_type(table.0, at))?;
                Ok((name.into(), ty))
            };
            let columns = 0..ffi::duckdb_table_description_get_column_count(table.0);
            columns.map(column).collect::<Result<_>>().map(Entry::Table)
        }
    }
}

const SUCCESS: ffi::duckdb_state = ffi::DuckDBSuccess;

/// The library's version, which the crate can learn only by running a query.
pub(crate) fn version() -> String {
    // SAFETY: the version is a static C string.
    unsafe { CStr::from_ptr(ffi::duckdb_library_version()) }.to_string_lossy().into_owned()
}

/// The most rows that one of DuckDB's chunks holds.
pub(crate) fn chunk_rows() -> usize {
    // SAFETY: the call has no preconditions.
    unsafe { ffi::duckdb_vector_size() as usize }
}

/// Makes a type that has no parameters. The crate cannot make `TIMESTAMPTZ_NS`.
pub(crate) fn simple_type(id: ffi::DUCKDB_TYPE) -> Result<LogicalTypeHandle> {
    // SAFETY: DuckDB accepts any id, and the new type is the caller's.
    unsafe { take_type(ffi::duckdb_create_logical_type(id)) }
}

/// The labels of an enum, which the crate gives only together with rows.
pub(crate) fn enum_labels(ty: LogicalTypeHandle) -> Vec<String> {
    // The crate hides the handles of its types, but not those of its chunks.
    let chunk = DataChunkHandle::new(&[ty]);
    // SAFETY: the chunk has one vector, and its type and the labels are the caller's.
    unsafe {
        let vector = ffi::duckdb_data_chunk_get_vector(chunk.get_ptr(), 0);
        let ty =
            Owned(ffi::duckdb_vector_get_column_type(vector), ffi::duckdb_destroy_logical_type);
        let label = |at: u32| take_string(ffi::duckdb_enum_dictionary_value(ty.0, at.into()));
        (0..ffi::duckdb_enum_dictionary_size(ty.0)).map(label).collect()
    }
}

/// Hands a type over to the crate, which accepts one only as the type of a vector.
///
/// # Safety
/// `ty` is a type that the caller owns.
unsafe fn take_type(ty: ffi::duckdb_logical_type) -> Result<LogicalTypeHandle> {
    let ty = Owned(ty, ffi::duckdb_destroy_logical_type);
    // SAFETY: the type is live, and the new vector is the caller's.
    let vector = unsafe { ffi::duckdb_create_vector(ty.0, 1) };
    let mut vector = Owned(vector, ffi::duckdb_destroy_vector);
    match vector.0.is_null() {
        true => Err(Error::new(ErrorKind::Unsupported, "this version of DuckDB lacks a type")),
        false => Ok(vector.0.flat_vector().logical_type()),
    }
}

/// # Safety
/// `text` is null, or a C string that DuckDB allocated for the caller.
unsafe fn take_string(text: *const c_char) -> String {
    // SAFETY: the caller promises it.
    let text = unsafe { ffi::DuckDbString::from_nullable_ptr(text) };
    text.map(|text| text.to_string_lossy().into_owned()).unwrap_or_default()
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|error| from_driver(error.into()))
}
