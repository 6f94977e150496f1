//! Keeps one DuckDB instance for each database in this process. Two instances would corrupt a
//! file, because the system's file locks do not protect a process from itself.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use alluvia_plugin_sdk::storage::Grant;
use alluvia_plugin_sdk::{Error, ErrorKind, Host, LockReply, Result};

use crate::client::{Client, Setup};
use crate::config::{Config, Location};
use crate::dialect::quoted;
use crate::driver::Connection;
use crate::load::Scan;
use crate::publish::Publishing;
use crate::{file, raw, secret, storage_version};

/// A memory limit that leaves room for what DuckDB cannot evict, and for little else.
const EMPTY_CACHE: &str = "48MB";

static DATABASES: Mutex<BTreeMap<String, Arc<Database>>> = Mutex::new(BTreeMap::new());

/// Where a session keeps its connection. It is locked while the connection works, and emptied
/// when a read-only instance makes way for a writer.
pub(crate) type Slot = Arc<Mutex<Option<Client>>>;

#[derive(Default)]
pub(crate) struct Database {
    instance: Mutex<Option<Instance>>,
    /// For each lock, the session that holds it and its description of itself.
    locks: Mutex<HashMap<String, (Slot, String)>>,
    /// It is the same for each instance, since MotherDuck keeps a closed one for a while, and DuckDB gives that out
    /// again only for the same settings.
    spill_folder: OnceLock<String>,
    pub(crate) publishing: Publishing,
}

struct Instance {
    handle: Arc<raw::Database>,
    writable: bool,
    /// Whether it is read-only because its connector is, and not because the file is.
    for_readers: bool,
    setup: Setup,
    sessions: Vec<Slot>,
    /// The statement last tried for each storage connector's secret.
    secrets: HashMap<String, String>,
    /// The memory limit as it was last restored, and as DuckDB then printed it. Printing rounds
    /// down, so restoring what is printed would shrink the limit a little every time.
    restored_limit: Option<(String, String)>,
    /// The file, once it has been opened to be copied. Closing any descriptor of a file gives up the process's lock on it,
    /// so this one outlives `handle`.
    file: Option<Arc<File>>,
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Database {
    pub(crate) fn of(config: &Config) -> Arc<Self> {
        locked(&DATABASES).entry(config.identity()).or_default().clone()
    }

    /// Makes a client for the empty `slot`, and opens the instance if it is not open.
    pub(crate) fn connect(&self, config: &Config, slot: &Slot) -> Result<Client> {
        let Some(login) = &config.motherduck else { return self.connect_plainly(config, slot) };
        login.check()?;
        self.connect_plainly(config, slot).map_err(|error| login.explain(error))
    }

    fn connect_plainly(&self, config: &Config, slot: &Slot) -> Result<Client> {
        let mut open = locked(&self.instance);
        if let Some(instance) = open.as_ref().filter(|open| open.for_readers && !config.read_only) {
            instance.disconnect_readers(config)?;
            *open = None;
        }
        let spill_folder = self.spill_folder.get_or_init(private_spill_folder);
        let mut instance = open.take().map_or_else(|| Instance::open(config, spill_folder), Ok)?;
        let client = Connection::open(&instance.handle).and_then(|connection| {
            Client::new(connection, config, instance.writable, &mut instance.setup)
        });
        if client.is_ok() {
            instance.sessions.push(slot.clone());
        }
        *open = Some(instance).filter(|instance| !instance.sessions.is_empty());
        client
    }

    /// Ends a session. If it was the last, the file is closed before anyone can open it again.
    pub(crate) fn disconnect(&self, slot: &Slot) {
        let mut open = locked(&self.instance);
        *locked(slot) = None;
        locked(&self.locks).retain(|_, (owner, _)| !Arc::ptr_eq(owner, slot));
        if let Some(instance) = &mut *open {
            instance.sessions.retain(|session| !Arc::ptr_eq(session, slot));
        }
        open.take_if(|instance| instance.sessions.is_empty());
    }

    /// Evicts cached blocks by lowering the memory limit for a moment. That could fail another
    /// session's statement, so it is done only if the others are idle, and they wait for it.
    pub(crate) fn empty_cache(&self, slot: &Slot, connection: &Connection) -> Result<()> {
        let mut open = locked(&self.instance);
        let Some(instance) = &mut *open else { return Ok(()) };
        let others = instance.sessions.iter().filter(|session| !Arc::ptr_eq(session, slot));
        let Some(_idle) = others.map(|other| other.try_lock().ok()).collect::<Option<Vec<_>>>()
        else {
            return Ok(());
        };
        let printed =
            |connection: &Connection| connection.text("SELECT current_setting('memory_limit')");
        let now = printed(connection)?;
        let known = instance.restored_limit.take().filter(|(_, printed)| *printed == now);
        let limit = known.map_or(now, |(limit, _)| limit);
        // This uses a connection of its own, since a refusal would abort the load's transaction.
        let control = Connection::open(&instance.handle)?;
        if control.run(&format!("SET memory_limit = '{EMPTY_CACHE}'")).is_ok() {
            control.run(&format!("SET memory_limit = {}", quoted(&limit)))?;
        }
        instance.restored_limit = Some((limit, printed(connection)?));
        Ok(())
    }

    /// Makes the secrets that the instance lacks. They belong to all its sessions, and two that
    /// made one at once would conflict.
    pub(crate) fn grant(&self, grants: &[Grant], host: &Host) -> Result<()> {
        let mut open = locked(&self.instance);
        let Some(instance) = &mut *open else { return Ok(()) };
        for grant in grants {
            let name = &grant.connector;
            let why = match secret::statement(grant) {
                Ok(sql) if instance.secrets.get(name) == Some(&sql) => continue,
                Ok(sql) => {
                    let made = Connection::open(&instance.handle)?.run(&sql);
                    instance.secrets.insert(name.clone(), sql);
                    let Err(error) = made else { continue };
                    // The rest of the message would quote the statement, with its secrets.
                    error.message.split("\nLINE ").next().unwrap_or_default().trim().to_owned()
                }
                Err(why) => why.to_owned(),
            };
            host.warn(format!("DuckDB cannot use the credentials of \"{name}\": {why}"));
        }
        Ok(())
    }

    /// The open instance's file, which lies at `path`, for reading.
    pub(crate) fn file(&self, path: &std::path::Path) -> std::io::Result<Arc<File>> {
        let mut open = locked(&self.instance);
        match &mut open.as_mut().ok_or(std::io::ErrorKind::NotConnected)?.file {
            Some(file) => Ok(file.clone()),
            none => Ok(none.insert(File::open(path)?.into()).clone()),
        }
    }

    pub(crate) fn lock(&self, slot: &Slot, key: &str, holder: &str) -> LockReply {
        let mut locks = locked(&self.locks);
        let (owner, holder) =
            locks.entry(key.to_owned()).or_insert_with(|| (slot.clone(), holder.to_owned()));
        if Arc::ptr_eq(owner, slot) {
            LockReply::Acquired
        } else {
            LockReply::HeldBy(holder.clone())
        }
    }

    pub(crate) fn unlock(&self, slot: &Slot, key: &str) {
        let mut locks = locked(&self.locks);
        if locks.get(key).is_some_and(|(owner, _)| Arc::ptr_eq(owner, slot)) {
            locks.remove(key);
        }
    }
}

impl Instance {
    fn open(config: &Config, spill_folder: &str) -> Result<Self> {
        let in_memory = matches!(config.location, Location::Memory(_) | Location::Attached);
        // MotherDuck has no file to leave to others, and its instance cannot be opened again in another mode. A
        // read-only connector is kept from writing by its transactions.
        let writable = !config.read_only || in_memory || config.is_on_motherduck;
        match Self::open_as(config, writable, spill_folder) {
            // A file that may not be written is opened for reading. Most commands only read, and
            // one that writes will fail at its first write.
            Err(error) if file::is_denied(&error) => {
                Self::open_as(config, false, spill_folder).map_err(|_| error)
            }
            opened => opened,
        }
    }

    fn open_as(config: &Config, writable: bool, spill_folder: &str) -> Result<Self> {
        let (path, mut options) = (config.path(), config.options.clone());
        if let Location::File(_) = config.location {
            prepare_file(std::path::Path::new(&path), writable)?;
            file::check_not_held_here(std::path::Path::new(&path))?;
            let version = config.storage_version.unwrap_or(storage_version::DEFAULT);
            options.push(("storage_compatibility_version", version.to_owned()));
        }
        if !writable {
            options.push(("access_mode", "READ_ONLY".to_owned()));
        }
        // In 1.5 this optimizer gives wrong rows for a union of two alike joins, which is how changes are recorded.
        if raw::version().starts_with("v1.5.") {
            options.push(("disabled_optimizers", "common_subplan".to_owned()));
        }
        // DuckDB spills beside its file, but other processes may be reading that one too.
        if !writable || !matches!(config.location, Location::File(_)) {
            options.push(("temp_directory", spill_folder.to_owned()));
        }
        let open = || {
            raw::Database::open(&path, &options).map_err(|error| match error.kind {
                ErrorKind::Busy => error,
                _ => Error::new(ErrorKind::Config, error.message)
                    .with_hint("check the connector's `path`"),
            })
        };
        let mut handle = open()?;
        if let Some(version) = config.storage_version.filter(|_| writable)
            && storage_version::is_before(
                &Connection::open(&handle)?,
                "current_database()",
                version,
            )?
        {
            drop(handle);
            storage_version::raise(&path, version)?;
            handle = open()?;
        }
        Scan::register(&handle)?;
        Ok(Self {
            handle,
            writable,
            for_readers: !writable && config.read_only,
            setup: Setup::default(),
            sessions: Vec::new(),
            secrets: HashMap::new(),
            restored_limit: None,
            file: None,
        })
    }

    /// Closes every session's connection, unless one is in use. They connect again when next used.
    fn disconnect_readers(&self, config: &Config) -> Result<()> {
        let idle = self.sessions.iter().map(|slot| {
            slot.try_lock()
                .ok()
                .filter(|client| !client.as_ref().is_some_and(Client::in_transaction))
        });
        let idle: Vec<_> = idle.collect::<Option<_>>().ok_or_else(|| {
            let message = format!("a read-only connector of this run is reading {}", config.path());
            Error::new(ErrorKind::Busy, message)
        })?;
        idle.into_iter().for_each(|mut client| *client = None);
        Ok(())
    }
}

fn prepare_file(path: &std::path::Path, writable: bool) -> Result<()> {
    let invalid = |message: String| Error::new(ErrorKind::Config, message);
    match path.parent() {
        _ if !writable && !path.exists() => {
            Err(invalid(format!("the database {} does not exist", path.display()))
                .with_hint("check the connector's `path`; a read-only connector makes no file"))
        }
        Some(folder) if writable => std::fs::create_dir_all(folder)
            .map_err(|why| invalid(format!("cannot make the folder {}: {why}", folder.display()))),
        _ => Ok(()),
    }
}

/// Names a new folder, which DuckDB makes when it first spills and removes when it closes.
fn private_spill_folder() -> String {
    use std::hash::{BuildHasher, RandomState};
    static OPENED: AtomicU64 = AtomicU64::new(0);
    let unique = RandomState::new().hash_one(OPENED.fetch_add(1, Ordering::Relaxed));
    std::env::temp_dir().join(format!("alluvia-duckdb-{unique:016x}")).display().to_string()
}
