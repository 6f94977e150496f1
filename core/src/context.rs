//! Rendering a model's templates for one moment of a run, on one connector.

use std::borrow::Cow;

use alluvia_abi::{Identifier, Render, TableName};

use crate::connect::Connector;
use crate::project::{Model, file_call};
use crate::runtime::{Asking, Link};
use crate::template::{Names, Scope, Template};
use crate::{Error, Project, Result, Row};

/// What templates see.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub project: &'a Project,
    pub model: Option<&'a Model>,
    pub incremental: bool,
    pub state: Option<&'a Row>,
    pub partition: Option<&'a Row>,
    /// The list that a `transform_sql` reads.
    pub listing: Option<&'a TableName>,
    /// What `this` names, if not the model's table.
    pub this: Option<&'a TableName>,
    /// The table that holds the rows of `file`, if they are not left to DuckDB's reader.
    pub file: Option<&'a TableName>,
    /// The table that a partition is to land in, whose types its file must fit. It may not exist.
    pub into: Option<&'a TableName>,
    /// With none, a template cannot ask the warehouse.
    pub link: Option<Link<'a>>,
}

impl<'a> Context<'a> {
    /// A full build of `model`.
    pub(crate) fn new(project: &'a Project, model: Option<&'a Model>) -> Self {
        Self {
            project,
            model,
            incremental: false,
            state: None,
            partition: None,
            listing: None,
            this: None,
            file: None,
            into: None,
            link: None,
        }
    }

    /// The same, for a rendering that only looks, and so sends no statement but queries and says nothing.
    pub(crate) fn quiet(self) -> Self {
        Self { link: self.link.map(|link| Link { writes: false, monitor: None, ..link }), ..self }
    }

    /// The partition's file.
    pub(crate) fn file_uri(&self) -> Option<String> {
        Some(self.partition?.get("uri")?.to_string())
    }

    /// The partition's file, as its glob spells it.
    pub(crate) fn file_path(&self) -> Option<String> {
        self.partition?.get("path").map(ToString::to_string).or_else(|| self.file_uri())
    }

    /// The statements that a template gives on a connector.
    pub(crate) fn script(&self, template: &Template, connector: &str) -> Result<Vec<String>> {
        let connector = self.project.connector(connector)?;
        let listing =
            self.listing.map(|table| connector.render(Render::Table(table.clone()))).transpose()?;
        let reader = self.model.and_then(|model| model.files.as_ref());
        let file = match self.file {
            Some(table) => Some(connector.render(Render::Table(table.clone()))?),
            None => reader.zip(self.file_uri()).map(|(reader, uri)| {
                file_call(reader, &uri, &self.file_path().unwrap_or_default())
            }),
        };
        let syntax = connector.profile.syntax;
        let asking = self.link.map(|link| Asking::new(self.project, &connector, link));
        let scope = Scope {
            runtime: asking.as_ref().map(|it| it as _),
            run: self.link.map(|link| link.run),
            model: self.model.map(Into::into),
            incremental: self.incremental,
            state: self.state,
            partition: self.partition,
            table: listing.as_deref(),
            file: file.as_deref(),
            files_root: self
                .project
                .files
                .reads_files(&connector.name)
                .then(|| self.project.root()),
            syntax,
            names: &NamesOn { context: self, connector: &connector },
        };
        let sql = self.project.files.renderer.render(template, &scope)?;
        Ok(syntax.statements(&sql).into_iter().map(str::to_owned).collect())
    }

    /// The one query or expression that a template gives.
    pub(crate) fn query(&self, template: &Template, connector: &str) -> Result<String> {
        let (message, hint) = match <[String; 1]>::try_from(self.script(template, connector)?) {
            Ok([sql]) => return Ok(sql),
            Err(none) if none.is_empty() => ("the SQL is empty".to_owned(), "write a SELECT"),
            Err(several) => (
                format!("the SQL has {} statements where one query belongs", several.len()),
                match self.model {
                    // A header's only hook runs where the table is.
                    Some(model) if model.output != connector => {
                        "move the others to `pre_exec`, in a YAML file of the model's name"
                    }
                    _ => "move the others to `pre_exec`, or in a header to `pre_hook`",
                },
            ),
        };
        Err(Error::project(message).with_hint(hint).at(template.location().clone()))
    }
}

struct NamesOn<'a> {
    context: &'a Context<'a>,
    connector: &'a Connector,
}

impl NamesOn<'_> {
    fn table_of(&self, model: &Model, what: &str, hint: &str) -> Result<TableName> {
        if model.output != self.connector.name {
            let (here, there) = (&self.connector.name, &model.output);
            let message = format!(
                "{what} is on the connector \"{there}\", and this query runs on \"{here}\""
            );
            return Err(Error::project(message).with_hint(hint));
        }
        Ok(self.connector.address(model)?.table)
    }
}

impl Names for NamesOn<'_> {
    fn this(&self) -> Result<String> {
        let no_model = || Error::project("`this` means nothing outside a model");
        let hint = "read only new rows with `cursor`, or with `state`, which work across connectors; \
                    put a hook under `output` to run it where the table is";
        let own =
            self.table_of(self.context.model.ok_or_else(no_model)?, "the table of `this`", hint)?;
        self.connector.render(Render::Table(self.context.this.cloned().unwrap_or(own)))
    }

    fn model(&self, name: &str) -> Result<String> {
        let project = self.context.project;
        let unlisted = || {
            let mut mirrors = project.files.models.iter().filter(|model| model.is_whole_mirror());
            mirrors.find_map(|mirror| {
                Some(Model { table: mirror.table_named(name)?.into(), ..mirror.clone() })
            })
        };
        let in_any_case =
            |error| project.files.models.iter().find(|model| model.is_called(name)).ok_or(error);
        let model = &match project
            .index_of(name)
            .map(|index| &project.files.models[index])
            .or_else(in_any_case)
        {
            Ok(model) if model.is_whole_mirror() => {
                let message = format!("\"{name}\" is a mirror, which has many tables");
                return Err(
                    Error::project(message).with_hint(format!("name one, as in \"{name}.TABLE\""))
                );
            }
            Ok(model) => Cow::Borrowed(model),
            Err(error) => Cow::Owned(unlisted().ok_or(error)?),
        };
        let hint = format!("set `connector` to \"{}\" for this query", model.output);
        let table = self.table_of(model, &format!("the table of \"{name}\""), &hint)?;
        self.connector.render(Render::Table(table))
    }

    fn identifier(&self, name: &Identifier) -> Result<String> {
        self.connector.render(Render::Identifier(name.clone()))
    }
}
