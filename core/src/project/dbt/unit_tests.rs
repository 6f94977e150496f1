//! Makes a resource of each unit test, with its rows read from wherever they are written.

use serde_json::{Value as Json, json};

use super::descriptions::Description;
use super::nodes::in_file;
use super::{Draft, Loader, config, items, object, text};
use crate::Result;
use crate::project::folder::stem;
use crate::project::invalid;
use crate::template::dbt::{Kind, Parsed, Reference};

impl Loader<'_, '_> {
    /// A test's references are its model, and then each input but `this`.
    pub(super) fn read_unit_tests(&mut self) -> Result<()> {
        for description in self.take_descriptions("unit_tests") {
            let Description { package, name, entry, file, location, .. } = &description;
            let model = text(&entry["model"])
                .ok_or_else(|| invalid(location, "a unit test needs a `model`"))?;
            let mut resource = in_file(Kind::UnitTest, package, name, file, location.clone());
            resource.id = format!("unit_test.{package}.{model}.{name}");
            resource.fqn.insert(resource.fqn.len() - 1, model.clone());
            config::apply(&mut resource, &self.packages, &[description.config()]);

            let mut parsed = Parsed::default();
            parsed.references.push(Reference::Ref {
                package: None,
                name: model.clone(),
                version: None,
            });
            let mut read = || {
                let mut given = Vec::new();
                for fixture in items(&entry["given"]) {
                    let (input, before) =
                        (text(&fixture["input"]).unwrap_or_default(), parsed.references.len());
                    self.dialect.parse(&resource, &format!("{{{{ {input} }}}}"), &mut parsed)?;
                    if parsed.references.len() != before + usize::from(input.trim() != "this") {
                        return Err(invalid(
                            location,
                            "each `input` must be one `ref(…)`, one `source(…)`, or `this`",
                        ));
                    }
                    given.push(json!({"input": input.trim(), "resource": "this", "rows": self.rows(&description, fixture)?}));
                }
                let expect = json!({"rows": self.rows(&description, &entry["expect"])?});
                Ok(object(
                    &json!({"model": model, "given": given, "expect": expect, "overrides": entry["overrides"]}),
                ))
            };
            match read() {
                Ok(properties) => resource.properties.extend(properties),
                Err(problem) => resource.problem = Some(problem),
            }
            self.drafts.push(Draft { resource, references: parsed.references });
        }
        Ok(())
    }

    /// A list of rows, or the SQL that gives them.
    fn rows(&mut self, description: &Description, fixture: &Json) -> Result<Json> {
        let format = fixture["format"].as_str().unwrap_or("dict");
        let written = match text(&fixture["fixture"]) {
            None if format == "dict" => return Ok(items(&fixture["rows"]).into()),
            None => text(&fixture["rows"]).unwrap_or_default(),
            Some(name) => {
                let package = self
                    .packages
                    .iter()
                    .find(|it| it.name == description.package)
                    .unwrap_or(&self.packages[0]);
                let mut files = package.files(self.folder, "tests", &[format])?.into_iter();
                let file =
                    files.find(|it| it.in_folder.starts_with("fixtures") && stem(&it.path) == name);
                let missing = || {
                    invalid(
                        &description.location,
                        format!("there is no file {name}.{format} in tests/fixtures"),
                    )
                };
                self.folder.read(&file.ok_or_else(missing)?.path)?
            }
        };
        if format == "sql" {
            return Ok(written.into());
        }
        let not_csv = |why| invalid(&description.location, format!("the rows are not CSV: {why}"));
        let mut reader = csv::ReaderBuilder::new().flexible(true).from_reader(written.as_bytes());
        let names = reader.headers().map_err(not_csv)?.clone();
        let row = |cells: csv::StringRecord| {
            Json::from_iter(
                names
                    .iter()
                    .zip(&cells)
                    .map(|(name, cell)| (name.trim(), Some(cell).filter(|it| !it.is_empty()))),
            )
        };
        reader.into_records().map(|cells| cells.map(row).map_err(not_csv)).collect()
    }
}
