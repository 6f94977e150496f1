//! Gives the models of a KelpMesh project the meaning that KelpMesh gives them.
//!
//! Its habits are rewritten as ordinary settings and Jinja. Macros and names are rewritten after a model's fingerprint is taken,
//! so the fingerprint is of what the user wrote.

mod audits;
mod builtins;
mod fixtures;
mod header;
mod macros;
mod names;
mod seeds;

use std::path::Path;

use self::header::Comments;
pub(super) use self::header::adapt_header;
pub(super) use self::seeds::{order_seeds, seed};
use super::discover::Reader;
use super::folder::{FileKind, stem};
use super::{Files, Materialization, Model, invalid};
use crate::template::{Language, Template};
use crate::{Location, Result, Warning};

const PACKAGES: &str = "kelpmesh_packages";

/// Rewrites the models and tests that have been read, and adds the audits, fixtures and Python models.
pub(super) fn adapt_project(reader: &mut Reader<'_>, files: &mut Files) -> Result<()> {
    audits::adapt_tests(&mut files.query_tests);
    let macros = macros::BareMacros::read(reader)?;
    for model in files.models.iter_mut().filter(|model| is_sql_file(model)) {
        let comments = Comments::of(model.sql.text(), &model.location.path);
        files.query_tests.extend(audits::of(reader, model, &comments));
        let driver = reader.connectors.driver(&model.input, &reader.renderer).unwrap_or_default();
        if let Err(problem) = macros.expand(model, &driver).and_then(|()| adapt(model, &comments)) {
            model.problem = Some(problem);
        }
    }
    add_python_models(reader, files)?;
    files.query_tests.extend(fixtures::read(reader, &files.models)?);
    names::qualify(&reader.renderer, files)?;
    if !reader.folder.list(Path::new(PACKAGES), &[]).unwrap_or_default().is_empty() {
        let why = "packages are not supported; copy the models that you need to the project's own";
        reader.warnings.push(Warning::new(why, Some(Location::new(PACKAGES, None))));
    }
    Ok(())
}

fn is_sql_file(model: &Model) -> bool {
    FileKind::of(&model.location.path) == Some(FileKind::Sql)
}

fn adapt(model: &mut Model, comments: &Comments) -> Result<()> {
    // KelpMesh renders each range of time as a first run.
    if comments.is_by_time_range() && model.sql.text().contains("is_incremental()") {
        let text = model.sql.text().replace("is_incremental()", "false");
        model.sql = Template::parse(&text, model.sql.location().clone(), Language::Jinja)?;
    }
    // `WHERE is_incremental()` makes an empty table, which must not be given a first load for ever.
    model.is_shared |=
        model.incremental().is_some() && model.sql.normal_form().contains("{{is_incremental()}}");
    let quoted = format!("\"{}\"", model.table);
    for hook in model.pre_hooks.iter_mut().chain(&mut model.post_hooks) {
        hook.sql = hook.sql.with_sql_edited(|sql| {
            // Every second piece is inside a string, where the name is data.
            let names = ["{{ this }}", &quoted].into_iter().cycle();
            let pieces =
                sql.split('\'').zip(names).map(|(piece, name)| piece.replace("{table}", name));
            Ok(Vec::from_iter(pieces).join("'"))
        })?;
    }
    Ok(())
}

fn add_python_models(reader: &mut Reader<'_>, files: &mut Files) -> Result<()> {
    for path in reader.folder.list_where(&reader.manifest.folder("models")?, &[], &is_python)? {
        let (name, location) = (stem(&path), Location::new(&path, None));
        let text = reader.folder.read(&path).unwrap_or_default();
        if !text.contains("def model") || Comments::after("#", &text, &path).is_disabled() {
            continue;
        }
        let why = "Python models are not supported";
        let is_it = |model: &Model| model.is_named_or_writes(&name, &files.default_connector);
        if files.models.iter().any(is_it) {
            let why = format!("{why}, so the other model `{name}` is built in this one's place");
            reader.warnings.push(Warning::new(why, Some(location)));
            continue;
        }
        let hint =
            "write it in SQL, or build its table with another tool and give it `# enabled: false`";
        let (problem, sql) =
            (invalid(&location, why).with_hint(hint), Template::plain("", location));
        let model = Model::new(&name, &files.default_connector, sql, Materialization::Table);
        files.models.push(Model { problem: Some(problem), ..model });
    }
    Ok(())
}

fn is_python(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "py")
}
