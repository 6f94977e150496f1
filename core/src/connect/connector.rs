//! Loads one connector's adapter, and checks its keys.

use std::path::Path;
use std::sync::Mutex;

use alluvia_abi::{Driver, Identifier, Profile, Render, Request, Settings, TableName};

use super::{Connectors, Secrets};
use crate::host::{self, Connection, LoadedDriver, Log, WriteBan};
use crate::ledger::{Address, Ledger};
use crate::project::passwords::passwords_in;
use crate::project::{Model, WRITERS};
use crate::spelling::near_miss;
use crate::sync::locked;
use crate::{Error, Result, Warning};

/// The one key of a connector that the core reads itself.
const STATE_SCHEMA: &str = "state_schema";

/// The keys by which adapters name a server or a database.
const PLACE_KEYS: &str = "dsn database_url connection_string host port account project project_id catalog database dbname path";

pub(crate) struct Connector {
    pub name: String,
    pub profile: Profile,
    pub ledger: Ledger,
    pub warnings: Vec<Warning>,
    adapter: LoadedDriver,
    settings: Settings,
    /// Why this target may not write to it.
    refusal: Option<Error>,
    secrets: Secrets,
    /// This connection never reaches the server. It only renders SQL.
    offline: Mutex<Connection>,
}

impl Connector {
    pub(super) fn load(name: &str, connectors: &Connectors) -> Result<Self> {
        let Connectors { files, options, secrets, .. } = connectors;
        let mut config = files.connector(name)?;
        config.from_environment.iter().for_each(|value| secrets.add(value));
        let location = config.location.clone();
        let placed = |error: Error| {
            let error = error.context(format_args!("connector \"{name}\""));
            location.clone().into_iter().fold(error, Error::at)
        };
        let adapter = host::find(&config.driver, &options.adapter_paths).map_err(placed)?;
        let LoadedDriver { plugin, driver } = adapter;
        for key in driver.keys.iter().filter(|key| key.secret) {
            config.keys.get(&key.name).into_iter().for_each(|value| secrets.add_json(value));
        }
        // A key that is no secret may still hold one, as the parameters of a path or a URL can.
        for text in config.keys.values().filter_map(serde_json::Value::as_str) {
            let parameters = text.split_once('?').map_or("", |(_, parameters)| parameters);
            passwords_in(parameters).into_iter().for_each(|range| secrets.add(&parameters[range]));
        }
        let state_schema = match config.keys.remove(STATE_SCHEMA) {
            None => "_alluvia".to_owned(),
            Some(serde_json::Value::String(schema)) if !schema.is_empty() => schema,
            Some(_) => {
                let message = format!("`{STATE_SCHEMA}` must be the name of a schema");
                return Err(placed(Error::project(message)));
            }
        };
        let mut warnings = Vec::new();
        for key in config.keys.keys() {
            let Some(why) = check_key(key, driver).map_err(placed)? else { continue };
            warnings.push(Warning::new(format!("connector \"{name}\": {why}"), location.clone()));
        }

        if !plugin.description.drivers.is_empty() {
            config.keys.insert("driver".to_owned(), driver.name.as_str().into());
        }
        let refusal = files.write_refusal(name, &config);
        let settings = Settings {
            keys: config.keys,
            base_dir: options.connector_dir.as_ref().unwrap_or(&files.root).clone(),
            read_only: config.read_only || refusal.is_some(),
        };
        let mut offline = Connection::open(plugin, &settings, None).map_err(placed)?;
        Ok(Self {
            name: name.to_owned(),
            profile: offline.request(&Request::Profile).map_err(placed)?,
            ledger: Ledger { schema: state_schema.into() },
            warnings,
            adapter,
            settings,
            refusal,
            secrets: secrets.clone(),
            offline: Mutex::new(offline),
        })
    }

    pub(crate) fn adapter(&self) -> LoadedDriver {
        self.adapter
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.settings.read_only
    }

    /// Whether its `targets` leaves this target out, which also makes it read-only.
    pub(crate) fn refuses_target(&self) -> bool {
        self.refusal.is_some()
    }

    /// Fails if it [refuses this target](Self::refuses_target). Its connections would, but only at their first write.
    pub(crate) fn check_target(&self) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn has_feature(&self, feature: &str) -> bool {
        self.adapter.plugin.has_feature(feature)
    }

    /// The schemes of the URIs that it lists. A warehouse has none.
    pub(crate) fn schemes(&self) -> &[String] {
        &self.adapter.driver.schemes
    }

    /// A new connection, which has yet to reach its server.
    pub(crate) fn open(&self) -> Result<Connection> {
        let log = tracing::enabled!(tracing::Level::DEBUG).then(|| {
            let (connector, secrets) = (self.name.clone(), self.secrets.clone());
            Log { connector, mask: Box::new(move |text| secrets.mask(text)), sql: None.into() }
        });
        let mut connection = Connection::open(self.adapter.plugin, &self.settings, log)?;
        connection.ban =
            self.refusal.clone().map(|refusal| WriteBan { refusal, syntax: self.profile.syntax });
        Ok(connection)
    }

    pub(crate) fn render(&self, item: Render) -> Result<String> {
        locked(&self.offline).render(item)
    }

    /// A name as it stands in the ledger's key of a target.
    pub(crate) fn in_key(&self, name: &Identifier) -> String {
        let (name, ignores_case) = (name.as_str(), self.profile.names_ignore_case);
        let name = if ignores_case { name.to_lowercase() } else { name.to_owned() };
        let needs_quotes = name.contains(['.', '"']);
        if needs_quotes { format!("\"{}\"", name.replace('"', "\"\"")) } else { name }
    }

    /// The table that has this key in the ledger. Its name is in lower case if the warehouse ignores case.
    pub(crate) fn table_of_key(key: &str) -> Option<TableName> {
        let is_outside_quotes = |at: &usize| key[..*at].matches('"').count().is_multiple_of(2);
        let dot = key.match_indices('.').map(|(at, _)| at).find(is_outside_quotes)?;
        let name = |part: &str| match part.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
            Some(quoted) => quoted.replace("\"\"", "\""),
            None => part.to_owned(),
        };
        Some(TableName::new(name(&key[..dot]), name(&key[dot + 1..])))
    }

    /// Says where its database is, in a text that stays the same when a login or a setting changes.
    pub(crate) fn place(&self) -> String {
        if let Some(path) = &self.profile.exclusive {
            return path.clone();
        }
        let part = |key: &str| {
            let value = self.settings.keys.get(key)?;
            let mut value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            passwords_in(&value)
                .into_iter()
                .take(1)
                .for_each(|password| value.replace_range(password, ""));
            Some(value.rsplit('@').next()?.split('?').next()?.to_owned())
        };
        Vec::from_iter(PLACE_KEYS.split(' ').filter_map(part)).join(" ")
    }

    /// Whether the two are known to reach one database. They may do so by other addresses too.
    pub(crate) fn is_in_same_database(&self, other: &Self) -> bool {
        self.adapter.driver.name == other.adapter.driver.name && self.place() == other.place()
    }

    /// Whether its database is a file that is not there. Connecting would make it.
    pub(crate) fn lacks_its_file(&self) -> bool {
        self.profile.exclusive.as_ref().is_some_and(|path| !Path::new(path).exists())
    }

    /// Whether SQL on this connector can name the table without its schema.
    pub(crate) fn is_in_default_schema(&self, table: &TableName) -> bool {
        table.schema.as_ref().is_some_and(|own| own.matches(&self.profile.schema))
    }

    /// The schema of a model that writes to this connector.
    pub(crate) fn schema_of<'a>(&'a self, model: &'a Model) -> &'a Identifier {
        model.schema.as_ref().unwrap_or(&self.profile.schema)
    }

    /// Where a model that writes to this connector has its table.
    pub(crate) fn address(&self, model: &Model) -> Result<Address> {
        let schema = self.schema_of(model);
        let longest = self.profile.longest_name.unwrap_or(usize::MAX);
        if let Some(name) = [schema, &model.table].iter().find(|it| it.as_str().len() > longest) {
            let own = &self.name;
            let message =
                format!("the name \"{name}\" is over the {longest} bytes that {own} allows");
            return Err(Error::project(message)
                .with_hint("shorten it, with `alias` or `output.table` if need be"));
        }
        let key = format!("{}.{}", self.in_key(schema), self.in_key(&model.table));
        Ok(Address {
            table: TableName::new(schema, &model.table),
            key,
            ledger: self.ledger.clone(),
        })
    }
}

/// A likely typo is an error, since the intended key would keep its default and the rows might go
/// elsewhere. Any other unknown key is only a warning, since it may belong to another tool.
fn check_key(key: &str, driver: &Driver) -> Result<Option<String>> {
    let known: Vec<_> = driver.keys.iter().map(|known| known.name.as_str()).collect();
    if known.contains(&key) {
        return Ok(None);
    }
    let unknown = format!("the {} driver has no key `{key}`", driver.name);
    if let Some(near) = near_miss(key, known.iter().copied().chain([STATE_SCHEMA, "read_only"])) {
        let hint = format!("did you mean `{near}`?");
        return Err(Error::project(unknown).with_hint(hint));
    }
    if near_miss(key, [WRITERS]).is_some() || key == WRITERS {
        let meant = format!("to name the only targets that may write, give `{WRITERS}` a list");
        return Ok(Some(format!("{unknown}, so it is ignored; {meant}")));
    }
    Ok(Some(format!("{unknown}, so it is ignored; its keys are {}", known.join(", "))))
}
