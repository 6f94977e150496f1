//! The values of a Go template, and what `.` holds.

use alluvia_abi::Value;

use super::{Evaluator, FUEL, invalid};
use crate::Result;
use crate::template::data::{Found, RowKind, is_number, printed};
use crate::template::{NO_FILE, RUNAWAY};

#[derive(Clone)]
pub(super) enum Term {
    /// A value, with the key that it came from if it is data.
    Value(Value, Option<String>),
    /// There is no value, for this reason. `default` accepts that, and so does `if` if `testable`.
    Missing {
        why: String,
        testable: bool,
    },
    Section(Section),
}

#[derive(Clone)]
pub(super) enum Section {
    Root,
    Row(RowKind),
    /// The variables whose names start with this, as `.env.connector.` does.
    Variables(String),
    Model,
}

impl Term {
    pub(super) fn own(value: impl Into<Value>) -> Self {
        Self::Value(value.into(), None)
    }

    pub(super) fn flag(flag: bool) -> Self {
        Self::own(Value::Boolean(flag))
    }

    fn missing(why: String) -> Self {
        Self::Missing { why, testable: false }
    }

    /// Roughly the bytes that a copy takes.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Value(Value::Text(text), _) => text.len(),
            Self::Value(Value::List(items), _) => items.len() * 32,
            _ => 0,
        }
    }

    pub(super) fn value(&self) -> Result<(&Value, &Option<String>)> {
        match self {
            Self::Value(value, key) => Ok((value, key)),
            Self::Missing { why, .. } => Err(invalid(why)),
            Self::Section(_) => Err(invalid("this is a group of values; name one of its keys")),
        }
    }
}

impl Evaluator<'_> {
    pub(super) fn field(&self, term: &Term, name: &str) -> Result<Term> {
        Ok(match term {
            Term::Section(Section::Root) => self.top(name)?,
            Term::Section(Section::Row(kind)) => match kind.find(self.renderer, self.scope, name) {
                Found::Value(key, value) => Term::Value(value, Some(key)),
                Found::NoRow(why) => Term::Missing { why, testable: true },
                Found::NoKey(why) => Term::missing(why),
            },
            Term::Section(Section::Variables(prefix)) => {
                self.project_variable(&format!("{prefix}{name}"))
            }
            Term::Section(Section::Model) => match (name, self.name) {
                ("name", Some(model)) => Term::own(model),
                _ => Term::missing(format!("there is no `.self.{name}` here")),
            },
            Term::Value(Value::Struct(fields), key) => {
                match fields.iter().find(|(own, _)| own.matches(&name.into())) {
                    Some((_, value)) => Term::Value(value.clone(), key.clone()),
                    None => Term::missing(format!("this value has no key `{name}`")),
                }
            }
            Term::Value(..) => return Err(invalid(format!("this value has no key `{name}`"))),
            Term::Missing { .. } => term.clone(),
        })
    }

    fn top(&self, name: &str) -> Result<Term> {
        Ok(match (name, self.scope.table) {
            ("state", _) => Term::Section(Section::Row(RowKind::State)),
            ("partition" | "split", _) => Term::Section(Section::Row(RowKind::Partition)),
            ("batch", _) => Term::Section(Section::Row(RowKind::Batch)),
            ("env" | "vars", _) => Term::Section(Section::Variables(String::new())),
            ("self", _) => Term::Section(Section::Model),
            ("environment", _) => Term::own(self.renderer.target.as_str()),
            ("table", Some(table)) => Term::own(table),
            ("table", None) => return Err(invalid("only `transform_sql` has a `.table`")),
            ("file", _) => Term::own(self.scope.file.ok_or_else(|| invalid(NO_FILE))?),
            _ => {
                let known =
                    "a template has .state, .partition, .batch, .env, .environment and .self.name";
                return Err(invalid(format!("there is no `.{name}`")).with_hint(known));
            }
        })
    }

    pub(super) fn project_variable(&self, name: &str) -> Term {
        let (variables, prefix) = (&self.renderer.variables, format!("{name}."));
        match variables.any(name) {
            Ok(value) => Term::own(from_json(value)),
            Err(_) if variables.has_prefix(&prefix) => Term::Section(Section::Variables(prefix)),
            Err(why) => Term::missing(why),
        }
    }

    pub(super) fn is_true(&self, term: &Term) -> Result<bool> {
        Ok(match term {
            Term::Missing { testable: true, .. } => false,
            Term::Section(Section::Row(kind)) => {
                kind.row(self.scope).is_some_and(|row| !row.is_empty())
            }
            Term::Section(_) => true,
            _ => match term.value()?.0 {
                Value::Null => false,
                Value::Boolean(flag) => *flag,
                Value::Text(_) => !self.text(term)?.0.is_empty(),
                Value::List(items) => !items.is_empty(),
                number if is_number(number) => number.to_string().parse() != Ok(0.0),
                _ => true,
            },
        })
    }

    /// What `range` goes through: each key or index, with its value.
    pub(super) fn entries(&mut self, term: &Term) -> Result<Vec<[Term; 2]>> {
        let (value, key) = term.value()?;
        let inner = |value: &Value| Term::Value(value.clone(), key.clone());
        let entries: Vec<_> = match value {
            Value::Null => Vec::new(),
            Value::List(items) => {
                (0..).zip(items).map(|(at, item)| [Term::own(at), inner(item)]).collect()
            }
            Value::Struct(fields) => {
                let entry = |(name, value): &(alluvia_abi::Identifier, _)| {
                    [inner(&name.as_str().into()), inner(value)]
                };
                fields.iter().map(entry).collect()
            }
            Value::Integer(count) if *count > FUEL as i64 / 10 => return Err(invalid(RUNAWAY)),
            Value::Integer(count) => (0..*count).map(|at| [Term::own(at), Term::own(at)]).collect(),
            _ => return Err(invalid("`range` takes a list, a map or a whole number")),
        };
        self.spend(entries.len() * 64)?;
        Ok(entries)
    }

    /// The text that goes into the output: a mark, if the term is data.
    pub(super) fn print(&mut self, term: &Term) -> Result<String> {
        let (text, key) = match term {
            // Failing later lets the search for dependencies try the incremental branch.
            Term::Missing { why, testable: true } => (Err(why.clone()), ""),
            _ => match term.value()? {
                (value, Some(key)) => (printed(key, value), key.as_str()),
                (value, None) => return printed("this value", value).map_err(invalid),
            },
        };
        Ok(self.marks.mark(key, text).map_err(invalid)?.to_string())
    }

    /// The text that a function works on, with a key if any of it is data.
    pub(super) fn text(&self, term: &Term) -> Result<(String, Option<String>)> {
        match term.value()? {
            (value, Some(key)) => Ok((printed(key, value).map_err(invalid)?, Some(key.clone()))),
            (value, None) => printed("this value", value)
                .and_then(|text| self.marks.reveal(&text))
                .map_err(invalid),
        }
    }

    /// The term's value, with any marks in its text replaced by their data.
    pub(super) fn plain(&self, term: &Term) -> Result<Value> {
        match term.value()?.0 {
            Value::Text(_) => Ok(self.text(term)?.0.into()),
            value => Ok(value.clone()),
        }
    }
}

fn from_json(value: serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match value {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Boolean(flag),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| Value::Decimal(number.to_string()), Value::Integer)
        }
        Json::String(text) => Value::Text(text),
        Json::Array(items) => Value::List(items.into_iter().map(from_json).collect()),
        Json::Object(fields) => {
            Value::Struct(fields.into_iter().map(|(k, v)| (k.into(), from_json(v))).collect())
        }
    }
}
