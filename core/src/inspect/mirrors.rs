//! What a mirror's source says of it: how much log it holds, and what it lacks.

use alluvia_abi::{LogRequest, LogStatus, Request};

use super::{ConnectorCheck, Inspection, LogUse, ModelStatus};
use crate::mirror::{ListFrom, drop_command, log_size, subscription};
use crate::{Project, Selection, Warning};

impl Project {
    /// Asks the source of each mirror among `models` that follows a log how much of it is held.
    pub(super) fn add_log_use(&self, inspection: &Inspection<'_>, models: &mut [ModelStatus]) {
        for whole in &self.files.mirrors {
            let Some(mirror) = whole.mirror().filter(|mirror| mirror.follows_log) else { continue };
            let is_own = |model: &&mut ModelStatus| {
                model.mirror.as_ref().is_some_and(|it| it.name == mirror.name)
            };
            let mut tables: Vec<_> = models.iter_mut().filter(is_own).collect();
            let Some(first) = tables.first_mut() else { continue };
            let status = inspection.with(|conns| {
                let request = LogRequest::Status {
                    subscription: subscription(self, whole, conns)?,
                    tables: Vec::new(),
                };
                conns.get(&whole.input)?.request::<LogStatus>(&Request::ChangeLog(request))
            });
            let warning = match &status {
                Err(error) => Some(format!("it is not known how much log the source holds: {}", error.message())),
                Ok(LogStatus { slot, held_bytes: None, .. }) => {
                    Some(format!("the slot {slot} is gone or has lost its log, so the next run compares all rows"))
                }
                Ok(LogStatus { slot, held_bytes: Some(held), .. }) => (*held > mirror.max_log_bytes).then(|| {
                    format!(
                        "the slot {slot} holds {} of the source's log, which is over `max_log_size`; run the mirror, \
                         or remove the slot with `{}`",
                        log_size(*held),
                        drop_command(self, mirror)
                    )
                }),
            };
            first.warnings.extend(warning.map(|message| Warning::new(message, None)));
            let log = status
                .ok()
                .and_then(|it| Some(LogUse { held_bytes: it.held_bytes?, slot: it.slot }));
            tables
                .into_iter()
                .flat_map(|table| &mut table.mirror)
                .for_each(|mirror| mirror.log.clone_from(&log));
        }
    }

    /// Gives each connector that works the error of the first mirror that cannot read it.
    pub(super) fn check_mirrors(&self, checks: &mut [ConnectorCheck]) {
        for whole in &self.files.mirrors {
            let works =
                |name: &String| checks.iter().any(|it| it.connector == *name && it.error.is_none());
            if !works(&whole.input) || !works(&whole.output) {
                continue;
            }
            let listed =
                self.with_mirrored_tables(&Selection::model(&whole.name), ListFrom::CheckedSource);
            let own = |project: Self| {
                project
                    .files
                    .models
                    .iter()
                    .find(|it| it.name == whole.name)?
                    .mirror_problem()
                    .cloned()
            };
            let problem = listed.map_or_else(Some, |project| own(project?));
            let problem = problem.map(|it| {
                self.secrets.hide_in(it).context(format_args!("mirror \"{}\"", whole.name))
            });
            checks
                .iter_mut()
                .filter(|it| it.connector == whole.input)
                .for_each(|it| it.error.clone_from(&problem));
        }
    }
}
