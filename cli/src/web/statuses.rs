//! The models' statuses for the web page, with the last known one for a model whose database another process holds.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;
use std::time::SystemTime;

use alluvia_core::{Error, ErrorKind, ModelStatus, Project, Selection};
use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::sync::locked;
use crate::view::status::standing;

#[derive(Default)]
pub(super) struct Statuses(Mutex<Vec<Known>>);

#[derive(Clone, Serialize)]
struct Known {
    #[serde(flatten)]
    status: ModelStatus,
    /// The word that `alluvia status` has for it, or none if it has never been read.
    standing: Option<String>,
    failed_parts: usize,
    takes_full_refresh: bool,
    /// When its files were last saved, in milliseconds since 1970.
    saved_at: Option<u64>,
    /// The version of the [runs](super::runs::Runs) from before it was read. It may lack a run that ended later.
    as_of: u64,
    /// Why it could not be read again.
    held: Option<String>,
}

impl Statuses {
    pub(super) fn read(&self, project: &Project, as_of: u64) -> Result<Json, Error> {
        let mut fresh = project.status(&Selection::default())?;
        // A mirror's tables are listed first. If the database was held just then, they are missing with no error.
        if fresh.iter().any(|status| status.error.is_none() && self.knows_tables_of(status)) {
            fresh = project.status(&Selection::default())?;
        }
        let mut last = locked(&self.0);
        // A mirror's tables are listed in its ledger, so while that is held the mirror stands for them all.
        let mut earlier = HashMap::<&str, Vec<&Known>>::new();
        for known in last.iter() {
            let mirror = known.status.mirror.as_ref().map(|mirror| &mirror.name);
            for name in mirror.into_iter().chain([&known.status.info.model]) {
                earlier.entry(name).or_default().push(known);
            }
        }
        let mut all = Vec::new();
        for mut status in fresh {
            let held = status.error.take_if(|error| error.kind() == ErrorKind::Locked);
            let held = held.map(|error| error.message().to_owned());
            match earlier.get(status.info.model.as_str()).filter(|_| held.is_some()) {
                Some(kept) => {
                    all.extend(kept.iter().map(|it| Known { held: held.clone(), ..(*it).clone() }));
                }
                None => all.push(Known {
                    standing: held.is_none().then(|| standing(&status).1),
                    failed_parts: status.failed_parts(),
                    takes_full_refresh: status.info.takes_full_refresh,
                    saved_at: saved_at(&project.root().join(&status.info.location.path)),
                    as_of: if held.is_none() { as_of } else { 0 },
                    held,
                    status,
                }),
            }
        }
        *last = all;
        Ok(json!({"name": project.name(), "target": project.target(), "models": *last}))
    }

    fn knows_tables_of(&self, ModelStatus { info, .. }: &ModelStatus) -> bool {
        let is_table =
            |it: &Known| it.status.mirror.as_ref().is_some_and(|it| it.name == info.model);
        info.materialized == "mirror" && locked(&self.0).iter().any(is_table)
    }
}

/// A model may have its keys in one file, and its SQL in another of the same name.
fn saved_at(file: &Path) -> Option<u64> {
    let times = ["sql", "yaml", "yml"].into_iter().filter_map(|extension| {
        let saved = file.with_extension(extension).metadata().ok()?.modified().ok()?;
        saved.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_millis().try_into().ok()
    });
    times.max()
}
