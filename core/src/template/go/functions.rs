//! The functions of a Go template: Go's own, Rill's, and the common ones of Sprig.
//!
//! What a function makes from data is data, unless the function is `raw`.

use std::cmp::Ordering;

use alluvia_abi::{SqlType, Value};

use super::values::Term;
use super::{Evaluator, invalid, time};
use crate::Result;
use crate::template::data::is_number;
use crate::template::{MAX_OUTPUT, RUNAWAY};

const FUNCTIONS: &str = "incremental, dev, prod, ref, env, this, raw, literal, default, quote, \
    squote, upper, lower, trim, replace, join, now, date, dateModify, and, or, not, eq, ne, lt, \
    le, gt, ge, len, index, slice, print, printf";

impl Evaluator<'_> {
    pub(super) fn function(&mut self, name: &str, arguments: &[Term]) -> Result<Term> {
        Ok(match (name, arguments) {
            ("incremental", []) => Term::flag(self.scope.incremental),
            ("dev" | "prod", []) => Term::flag(self.renderer.target == name),
            ("this", []) => Term::own(self.scope.names.this()?),
            ("ref", [model]) => Term::own(self.scope.names.model(&self.text(model)?.0)?),
            ("env", [variable]) => self.project_variable(&self.text(variable)?.0),
            ("raw", [term]) => Term::own(self.text(term)?.0),
            ("literal", [term]) => {
                let key = term.value()?.1.as_deref().unwrap_or("literal");
                let value = self.plain(term)?;
                Term::own(self.marks.literal(key, &value).map_err(invalid)?)
            }
            ("default", [fallback, Term::Missing { .. }]) => fallback.clone(),
            ("default", [fallback, term]) => {
                if self.is_true(term)? { term } else { fallback }.clone()
            }
            ("and" | "or", [.., last]) => last.clone(),
            ("not", [term]) => Term::flag(!self.is_true(term)?),
            ("eq", [left, others @ ..]) if !others.is_empty() => {
                let equal: Result<Vec<_>> = others.iter().map(|to| self.equal(left, to)).collect();
                Term::flag(equal?.contains(&true))
            }
            ("ne", [left, right]) => Term::flag(!self.equal(left, right)?),
            ("lt" | "le" | "gt" | "ge", [left, right]) => {
                let order = compare(&self.plain(left)?, &self.plain(right)?);
                let order =
                    order.ok_or_else(|| invalid(format!("`{name}` cannot order these values")))?;
                Term::flag(match order {
                    Ordering::Less => name.starts_with('l'),
                    Ordering::Equal => name.ends_with('e'),
                    Ordering::Greater => name.starts_with('g'),
                })
            }
            ("len", [Term::Value(Value::List(items), _)]) => Term::own(items.len() as i64),
            ("len", [term]) => Term::own(self.text(term)?.0.len() as i64),
            ("index", [start, keys @ ..]) => {
                keys.iter().try_fold(start.clone(), |term, key| self.index(&term, key))?
            }
            ("now", []) => Term::own(Value::TimestampTz(jiff::Timestamp::now().as_nanosecond())),
            ("date", [layout, term]) => {
                let ((layout, own), key) = (self.text(layout)?, self.text(term)?.1);
                Term::Value(time::format(&layout, &self.plain(term)?)?.into(), key.or(own))
            }
            ("dateModify" | "date_modify", [change, term]) => {
                let (change, key) = (self.text(change)?.0, self.text(term)?.1);
                Term::Value(time::modify(&change, &self.plain(term)?)?, key)
            }
            _ => return self.text_function(name, arguments),
        })
    }

    fn text_function(&mut self, name: &str, arguments: &[Term]) -> Result<Term> {
        let change = |(text, key): (String, _), change: fn(&str) -> String| {
            Term::Value(change(&text).into(), key)
        };
        Ok(match (name, arguments) {
            ("upper", [term]) => change(self.text(term)?, str::to_uppercase),
            ("lower", [term]) => change(self.text(term)?, str::to_lowercase),
            ("trim", [term]) => change(self.text(term)?, |text| text.trim().to_owned()),
            ("replace", [old, new, term]) => {
                let (old, (new, new_key)) = (self.text(old)?.0, self.text(new)?);
                let (text, key) = self.text(term)?;
                self.spend(text.matches(&old).count().saturating_mul(new.len()))?;
                Term::Value(text.replace(&old, &new).into(), key.or(new_key))
            }
            ("slice", [term, bounds @ ..]) if bounds.len() <= 2 => {
                let (text, key) = self.text(term)?;
                let bound = |at, unset| bounds.get(at).map_or(Ok(unset), position);
                let part = text.get(bound(0, 0)?..bound(1, text.len())?);
                Term::Value(part.ok_or_else(|| invalid("`slice` is out of range"))?.into(), key)
            }
            ("quote", [term]) => {
                let text = self.print(term)?.replace('\\', "\\\\").replace('"', "\\\"");
                Term::own(format!("\"{text}\""))
            }
            ("squote", [term]) => Term::own(format!("'{}'", self.print(term)?)),
            ("join", [separator, list @ Term::Value(Value::List(_), _)]) => {
                let (separator, entries) = (self.print(separator)?, self.entries(list)?);
                self.spend(separator.len().saturating_mul(entries.len()))?;
                let items: Result<Vec<_>> =
                    entries.iter().map(|[_, item]| self.print(item)).collect();
                Term::own(items?.join(&separator))
            }
            ("join", [_, term]) => term.clone(),
            ("print", terms) => {
                Term::own(terms.iter().map(|term| self.print(term)).collect::<Result<String>>()?)
            }
            ("printf", [format, terms @ ..]) => self.printf(format, terms)?,
            _ if FUNCTIONS.split(", ").any(|known| known == name) => {
                return Err(invalid(format!(
                    "`{name}` does not take {} arguments",
                    arguments.len()
                )));
            }
            _ => {
                let error = invalid(format!("unknown function `{name}`"));
                let hint = format!("the functions are: {FUNCTIONS}");
                return Err(error.with_hint(hint).suggest(name, FUNCTIONS.split(", ")));
            }
        })
    }

    fn equal(&self, left: &Term, right: &Term) -> Result<bool> {
        let plain = |term: &Term| match term {
            Term::Missing { testable: true, .. } => Ok(Value::Null),
            _ => self.plain(term),
        };
        let (left, right) = (plain(left)?, plain(right)?);
        let same_text =
            || left.is_null() == right.is_null() && left.to_string() == right.to_string();
        Ok(compare(&left, &right).map_or_else(same_text, Ordering::is_eq))
    }

    fn index(&self, term: &Term, key: &Term) -> Result<Term> {
        match term {
            Term::Value(Value::List(items), origin) => {
                let item =
                    items.get(position(key)?).ok_or_else(|| invalid("`index` is out of range"))?;
                Ok(Term::Value(item.clone(), origin.clone()))
            }
            _ => self.field(term, &self.text(key)?.0),
        }
    }

    /// Formats each argument alone, so that data stays apart from the author's text.
    fn printf(&mut self, format: &Term, terms: &[Term]) -> Result<Term> {
        let (format, format_key) = self.text(format)?;
        let (mut text, mut rest, mut terms) = (String::new(), format.as_str(), terms.iter());
        while let Some((before, after)) = rest.split_once('%') {
            text.push_str(before);
            let flags = after.find(|c: char| c.is_ascii_alphabetic() || c == '%');
            let verb;
            (verb, rest) = after.split_at(flags.ok_or_else(|| invalid("a `%` has no verb"))? + 1);
            if verb == "%" {
                text.push('%');
                continue;
            }
            let term = terms.next().ok_or_else(|| invalid("`printf` has too few arguments"))?;
            let term = match verb {
                "s" | "v" => term.clone(),
                _ => Term::Value(go_format(verb, &self.plain(term)?)?.into(), self.text(term)?.1),
            };
            text.push_str(&self.print(&term)?);
            if text.len() > MAX_OUTPUT {
                return Err(invalid(RUNAWAY));
            }
        }
        text.push_str(rest);
        Ok(match format_key {
            Some(key) => Term::Value(self.text(&Term::own(text))?.0.into(), Some(key)),
            None => Term::own(text),
        })
    }
}

fn go_format(verb: &str, value: &Value) -> Result<String> {
    let text = value.to_string();
    let argument = match (verb.chars().last(), text.parse::<i64>(), text.parse::<f64>()) {
        (Some('d' | 'x' | 'X' | 'o' | 'b'), Ok(whole), _) => gotmpl::Value::Int(whole),
        (Some('f' | 'e' | 'g'), _, Ok(number)) => gotmpl::Value::Float(number),
        (Some('s' | 'v' | 'q' | 't'), ..) => gotmpl::Value::String(text.into()),
        _ => return Err(invalid(format!("`printf` cannot print this value with %{verb}"))),
    };
    let plain =
        verb.len() < 8 && verb.chars().all(|c| c.is_ascii_alphanumeric() || "+-. #".contains(c));
    let action = format!("{{{{printf \"%{}\" .}}}}", verb.replace('t', "s"));
    let formatted = plain.then(|| gotmpl::execute(&action, &argument).ok()).flatten();
    formatted.ok_or_else(|| invalid(format!("`printf` does not know %{verb}")))
}

fn position(term: &Term) -> Result<usize> {
    let whole = term.value()?.0.as_integer().and_then(|whole| usize::try_from(whole).ok());
    whole.ok_or_else(|| invalid("a position must be a whole number, from 0"))
}

/// Variables are often text, so a text is read as the number or the time that it is compared to.
fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    let read = |text: &str, like: &Value| match like.as_instant() {
        Some(_) => time::parse(text),
        None => Value::parse(&SqlType::Numeric, text).filter(|_| is_number(like)),
    };
    left.compare(right).or_else(|| match (left, right) {
        (Value::Text(text), _) => read(text, right)?.compare(right),
        (_, Value::Text(text)) => left.compare(&read(text, left)?),
        _ => None,
    })
}
