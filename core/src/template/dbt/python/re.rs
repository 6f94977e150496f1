//! Python's module `re`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use fancy_regex::{Expander, Regex};
use minijinja::value::{Object, ObjectRepr, Tuple};
use minijinja::{State, Value};

use super::{Arguments, Functions, Module, Outcome, dict, fail, list, unknown_method};
use crate::sync::locked;

/// Each flag's names, its number in Python, and its letter in a pattern.
const FLAGS: [([&str; 2], i64, char); 4] = [
    (["I", "IGNORECASE"], 2, 'i'),
    (["M", "MULTILINE"], 8, 'm'),
    (["S", "DOTALL"], 16, 's'),
    (["X", "VERBOSE"], 64, 'x'),
];

const FUNCTIONS: Functions = &[
    ("compile", |it| Ok(Value::from_object(Pattern::of(it, 1)?))),
    ("escape", |it| Ok(fancy_regex::escape(&it.text(0, "pattern")?).into())),
    ("search", |it| Pattern::of(it, 2)?.apply("search", it, 1)),
    ("match", |it| Pattern::of(it, 2)?.apply("match", it, 1)),
    ("fullmatch", |it| Pattern::of(it, 2)?.apply("fullmatch", it, 1)),
    ("findall", |it| Pattern::of(it, 2)?.apply("findall", it, 1)),
    ("finditer", |it| Pattern::of(it, 2)?.apply("finditer", it, 1)),
    ("split", |it| Pattern::of(it, 3)?.apply("split", it, 1)),
    ("sub", |it| Pattern::of(it, 4)?.apply("sub", it, 1)),
];

pub(super) fn module() -> Value {
    Module::with_fields("re", FUNCTIONS, |name| {
        FLAGS.iter().find(|(names, ..)| names.contains(&name)).map(|flag| flag.1.into())
    })
}

#[derive(Clone, Debug)]
struct Pattern {
    text: String,
    flags: String,
}

impl Pattern {
    fn of(arguments: &Arguments, flags_at: usize) -> Outcome<Self> {
        let (pattern, bits) =
            (arguments.value(0, "pattern")?, arguments.number(flags_at, "flags", 0)?);
        let flags = FLAGS.iter().filter(|flag| bits & flag.1 != 0).map(|flag| flag.2).collect();
        let compiled = pattern.downcast_object_ref::<Self>().cloned();
        Ok(compiled.unwrap_or_else(|| Self { text: pattern.to_string(), flags }))
    }

    /// Macros apply the same few patterns to every column, so they are compiled once.
    fn regex(&self, before: &str, after: &str) -> Outcome<Arc<Regex>> {
        static COMPILED: Mutex<BTreeMap<String, Arc<Regex>>> = Mutex::new(BTreeMap::new());
        let whole = format!("{before}(?{}:{}){after}", self.flags, self.text);
        let mut compiled = locked(&COMPILED);
        if let Some(regex) = compiled.get(&whole) {
            return Ok(regex.clone());
        }
        let invalid = |why| fail(format!("{:?} is not a regular expression: {why}", self.text));
        let regex = Arc::new(Regex::new(&whole).map_err(invalid)?);
        if compiled.len() > 256 {
            compiled.clear();
        }
        compiled.insert(whole, regex.clone());
        Ok(regex)
    }

    /// Does what the function `name` does. Its arguments after the pattern begin at `first`.
    fn apply(&self, name: &str, arguments: &Arguments, first: usize) -> Outcome {
        let text: Arc<str> = arguments.text(first + usize::from(name == "sub"), "string")?.into();
        let (regex, most) = match name {
            "search" => (self.regex("", "")?, 1),
            "match" => (self.regex(r"\A", "")?, 1),
            "fullmatch" => (self.regex(r"\A", r"\z")?, 1),
            "split" => (self.regex("", "")?, arguments.number(first + 1, "maxsplit", 0)?),
            "sub" => (self.regex("", "")?, arguments.number(first + 2, "count", 0)?),
            "findall" | "finditer" => (self.regex("", "")?, 0),
            _ => return Err(unknown_method()),
        };
        let most = usize::try_from(most).ok().filter(|most| *most > 0).unwrap_or(usize::MAX);
        let found: Result<Vec<_>, _> = regex.captures_iter(&*text).take(most).collect();
        let found = found.map_err(|why| fail(why.to_string()))?;
        let matches = found.iter().map(|captures| Match {
            groups: captures.iter().map(|group| Some(group?.range())).collect(),
            text: text.clone(),
            regex: regex.clone(),
        });
        let mut matches: Vec<_> = matches.collect();
        // The text before each match, and after the last.
        let mut from = 0;
        let mut gaps: Vec<_> = (matches.iter().filter_map(|it| it.groups[0].clone()))
            .map(|range| &text[std::mem::replace(&mut from, range.end)..range.start])
            .collect();
        gaps.push(&text[from..]);
        Ok(match name {
            "finditer" => list(matches.into_iter().map(Value::from_object)),
            "findall" => list(matches.iter().map(|it| match &it.groups("".into())[..] {
                [] => it.group(0),
                [only] => only.clone(),
                several => Tuple::from(several.to_vec()).into(),
            })),
            "split" => list(gaps.iter().enumerate().flat_map(|(at, gap)| {
                let groups = matches.get(at).map(|it| it.groups(().into()));
                [Value::from(*gap)].into_iter().chain(groups.unwrap_or_default())
            })),
            "sub" => {
                let new = arguments.text(first, "repl")?;
                check_groups(&new, regex.captures_len())?;
                let new = found.iter().map(|captures| Expander::python().expansion(&new, captures));
                let pieces = gaps.iter().zip(new.chain([String::new()]));
                pieces.map(|(gap, new)| format!("{gap}{new}")).collect::<String>().into()
            }
            _ => matches.pop().map(Value::from_object).into(),
        })
    }
}

/// Refuses a replacement that gives the number of a group which the pattern lacks, as Python does.
fn check_groups(replacement: &str, groups: usize) -> Outcome<()> {
    for rest in replacement.split(r"\\").flat_map(|part| part.split('\\').skip(1)) {
        let digits = rest.trim_start_matches("g<").split(|c: char| !c.is_ascii_digit()).next();
        if let Some(digits) = digits.filter(|it| it.parse().is_ok_and(|at: usize| at >= groups)) {
            return Err(fail(format!("the pattern has no group {digits}")));
        }
    }
    Ok(())
}

impl Object for Pattern {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        name: &str,
        given: &[Value],
    ) -> Outcome {
        self.apply(name, &Arguments::new(given), 0)
    }
}

#[derive(Debug)]
struct Match {
    text: Arc<str>,
    groups: Vec<Option<Range<usize>>>,
    regex: Arc<Regex>,
}

impl Match {
    fn group(&self, at: usize) -> Value {
        self.groups[at].clone().map(|range| &self.text[range]).into()
    }

    fn groups(&self, default: Value) -> Vec<Value> {
        let groups = (1..self.groups.len()).map(|at| self.group(at));
        groups.map(|group| if group.is_none() { default.clone() } else { group }).collect()
    }

    fn index(&self, key: &Value) -> Option<usize> {
        let by_name =
            || self.regex.capture_names().position(|it| it.is_some() && it == key.as_str());
        key.as_usize().filter(|at| *at < self.groups.len()).or_else(by_name)
    }
}

impl Object for Match {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.index(key).map(|at| self.group(at))
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        name: &str,
        given: &[Value],
    ) -> Outcome {
        let index = || {
            given
                .first()
                .map_or(Some(0), |key| self.index(key))
                .ok_or_else(|| fail("there is no such group"))
        };
        let place = |end: fn(&Range<usize>) -> usize| {
            let range = self.groups[index()?].as_ref();
            Ok(range.map_or(-1, |range| self.text[..end(range)].chars().count() as i64).into())
        };
        match name {
            "group" => Ok(self.group(index()?)),
            "groups" => {
                Ok(Tuple::from(self.groups(Arguments::new(given).or_none(0, "default"))).into())
            }
            "groupdict" => {
                let names = self.regex.capture_names().enumerate();
                Ok(dict(names.filter_map(|(at, name)| Some((name?, self.group(at))))))
            }
            "start" => place(|range| range.start),
            "end" => place(|range| range.end),
            _ => Err(unknown_method()),
        }
    }
}
