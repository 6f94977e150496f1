//! Lists and dictionaries that can be changed in place. A value becomes one when it gets a name, since only then could
//! a change be seen.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use indexmap::{IndexMap, IndexSet};
use minijinja::value::{Enumerator, Object, ObjectRepr, Tuple, ValueKind};
use minijinja::{State, Value};

use super::{Arguments, Functions, Outcome, fail, unknown_method};
use crate::sync::locked;
use crate::template::{MAX_NESTING, RUNAWAY};

const MOST_ITEMS: usize = 4 << 20;

/// It serves as a set too.
#[derive(Debug)]
pub(crate) struct List {
    items: Mutex<Vec<Value>>,
    depth: AtomicUsize,
}

#[derive(Debug)]
pub(crate) struct Dict {
    entries: Mutex<IndexMap<Value, Value>>,
    depth: AtomicUsize,
}

fn depth_of(value: &Value) -> usize {
    let of_list = value.downcast_object_ref::<List>().map(|list| &list.depth);
    let depth = of_list.or_else(|| value.downcast_object_ref::<Dict>().map(|dict| &dict.depth));
    depth.map_or(0, |depth| depth.load(Ordering::Relaxed))
}

fn depth_around<'a>(values: impl Iterator<Item = &'a Value>) -> AtomicUsize {
    (1 + values.map(depth_of).max().unwrap_or(0)).into()
}

pub(crate) fn list(items: impl IntoIterator<Item = impl Into<Value>>) -> Value {
    let items: Vec<_> = items.into_iter().map(Into::into).collect();
    Value::from_object(List { depth: depth_around(items.iter()), items: items.into() })
}

pub(crate) fn dict(entries: impl IntoIterator<Item = (impl Into<Value>, Value)>) -> Value {
    let entries: IndexMap<_, _> = entries.into_iter().map(|(k, v)| (k.into(), v)).collect();
    Value::from_object(Dict { depth: depth_around(entries.values()), entries: entries.into() })
}

/// Makes the lists and maps in a value changeable. One that is so already keeps its identity.
pub(crate) fn own(value: &Value) -> Outcome {
    own_at(value, 0)
}

/// As [`own`], if that gives another value.
pub(super) fn newly_owned(value: &Value) -> Outcome<Option<Value>> {
    Ok((depth_of(value) == 0).then(|| own(value)).transpose()?.filter(|owned| depth_of(owned) > 0))
}

fn own_at(value: &Value, depth: usize) -> Outcome {
    let Some(object) = value.as_object() else { return Ok(value.clone()) };
    if depth + depth_of(value) > 2 * MAX_NESTING {
        return Err(fail("this value nests too deeply"));
    }
    let (name, inner) = (object.type_name(), |item: Value| own_at(&item, depth + 1));
    Ok(match value.kind() {
        _ if name.starts_with(env!("CARGO_CRATE_NAME")) || name.contains("Group") => value.clone(),
        ValueKind::Seq | ValueKind::Iterable => {
            let items = value.try_iter()?.take(MOST_ITEMS + 1).map(inner);
            match items.collect::<Outcome<Vec<_>>>()? {
                items if items.len() > MOST_ITEMS => return Err(fail(RUNAWAY)),
                items if value.is_tuple() => Tuple::from(items).into(),
                items => list(items),
            }
        }
        // Namespaces, loops and macros look like maps too.
        ValueKind::Map if name.contains("Map") || value.is_kwargs() => {
            let pairs = object.try_iter_pairs().into_iter().flatten();
            dict(pairs.map(|(k, v)| Ok((k, inner(v)?))).collect::<Outcome<Vec<_>>>()?)
        }
        _ => value.clone(),
    })
}

/// Readies a value to go into the container whose depth this is. No container may come to hold itself.
fn admit(value: &Value, into: &AtomicUsize) -> Outcome {
    fn holds(value: &Value, container: &AtomicUsize) -> bool {
        if let Some(list) = value.downcast_object_ref::<List>() {
            std::ptr::eq(&list.depth, container)
                || list.items().iter().any(|item| holds(item, container))
        } else if let Some(dict) = value.downcast_object_ref::<Dict>() {
            std::ptr::eq(&dict.depth, container)
                || dict.entries().values().any(|item| holds(item, container))
        } else {
            value.is_tuple()
                && value.try_iter().is_ok_and(|mut it| it.any(|v| holds(&v, container)))
        }
    }
    let value = own(value)?;
    if holds(&value, into) {
        return Err(fail("a list or a dictionary cannot hold itself"));
    }
    into.fetch_max(depth_of(&value) + 1, Ordering::Relaxed);
    Ok(value)
}

pub(super) fn position(items: &Value, arguments: &Arguments) -> Outcome {
    let wanted = arguments.value(0, "value")?;
    let found = items.try_iter()?.position(|item| item == *wanted);
    found.map(Value::from).ok_or_else(|| fail(format!("{wanted:?} is not in the list")))
}

impl List {
    fn items(&self) -> Vec<Value> {
        locked(&self.items).clone()
    }

    pub(crate) fn distinct(items: impl IntoIterator<Item = Value>) -> Value {
        list(IndexSet::<Value>::from_iter(items))
    }
}

impl Object for List {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        locked(&self.items).get(key.as_usize()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(locked(&self.items).len())
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        name: &str,
        given: &[Value],
    ) -> Outcome {
        let arguments = Arguments::new(given);
        let (this, length) = (Value::from_dyn_object(self.clone()), locked(&self.items).len());
        let place = |index: i64| if index < 0 { index + length as i64 } else { index };
        let admitted = |at| admit(arguments.value(at, "item")?, &self.depth);
        let others = || arguments.items(0, "other");
        let kept = |is_shared: bool| {
            let others = others()?;
            Ok(Self::distinct(
                self.items().into_iter().filter(|it| others.contains(it) == is_shared),
            ))
        };
        // Each new item is worked out before the lock is taken, since that may read this list.
        let push = |item| locked(&self.items).push(item);
        match name {
            _ if length > MOST_ITEMS => return Err(fail(RUNAWAY)),
            "add" if self.items().contains(arguments.value(0, "item")?) => {}
            "append" | "add" => push(admitted(0)?),
            "extend" => others()?.iter().try_for_each(|it| admit(it, &self.depth).map(push))?,
            "insert" => {
                let (at, item) = (place(arguments.number(0, "index", 0)?), admitted(1)?);
                locked(&self.items).insert(at.clamp(0, length as i64) as usize, item);
            }
            "pop" => {
                let at = usize::try_from(place(arguments.number(0, "index", -1)?)).ok();
                let at =
                    at.filter(|at| *at < length).ok_or_else(|| fail("nothing is there to pop"))?;
                return Ok(locked(&self.items).remove(at));
            }
            "remove" => {
                let at = position(&this, &arguments)?.as_usize().unwrap_or_default();
                locked(&self.items).remove(at);
            }
            "sort" => {
                let mut items = self.items();
                items.sort();
                if arguments.flag(0, "reverse") {
                    items.reverse();
                }
                *locked(&self.items) = items;
            }
            "reverse" => locked(&self.items).reverse(),
            "clear" => locked(&self.items).clear(),
            "copy" => return Ok(list(self.items())),
            "union" => return Ok(Self::distinct(self.items().into_iter().chain(others()?))),
            "intersection" => return kept(true),
            "difference" => return kept(false),
            "issubset" => return Ok((!kept(false)?.is_true()).into()),
            _ => return Err(unknown_method()),
        }
        Ok(().into())
    }
}

impl Dict {
    pub(crate) fn entries(&self) -> IndexMap<Value, Value> {
        locked(&self.entries).clone()
    }

    pub(crate) fn insert(&self, key: Value, value: &Value) -> Outcome {
        if depth_of(&key) > 0 {
            return Err(fail("a list or a dictionary cannot be a key"));
        }
        let value = admit(value, &self.depth)?;
        locked(&self.entries).insert(key, value.clone());
        Ok(value)
    }
}

impl Object for Dict {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        // Hashing a list or a dictionary, which is no key anyway, could need this very lock.
        (depth_of(key) == 0).then(|| locked(&self.entries).get(key).cloned())?
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(locked(&self.entries).keys().cloned().collect())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(locked(&self.entries).len())
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        name: &str,
        given: &[Value],
    ) -> Outcome {
        let arguments = Arguments::new(given);
        let key = || arguments.value(0, "key").cloned();
        match name {
            "update" => {
                for other in given {
                    for item in other.try_iter()? {
                        match other.kind() {
                            ValueKind::Map => self.insert(item.clone(), &other.get_item(&item)?)?,
                            _ => self
                                .insert(item.get_item_by_index(0)?, &item.get_item_by_index(1)?)?,
                        };
                    }
                }
            }
            "__setitem__" => drop(self.insert(key()?, arguments.value(1, "value")?)?),
            "get" => return Ok(self.get_value(&key()?).unwrap_or(arguments.or_none(1, "default"))),
            "setdefault" => {
                let insert = || self.insert(key()?, &arguments.or_none(1, "default"));
                return self.get_value(&key()?).map_or_else(insert, Ok);
            }
            "pop" => {
                let (key, default) = (key()?, arguments.passed(1, "default").cloned());
                let found = (depth_of(&key) == 0)
                    .then(|| locked(&self.entries).shift_remove(&key))
                    .flatten()
                    .or(default);
                return found.ok_or_else(|| fail(format!("there is no key {key:?}")));
            }
            "clear" => locked(&self.entries).clear(),
            "copy" => return Ok(dict(self.entries())),
            _ => return Err(unknown_method()),
        }
        Ok(().into())
    }
}

pub(super) const ITERTOOLS: Functions = &[
    ("chain", |it| {
        let parts = (0..it.given.len()).map(|at| it.items(at, "iterable"));
        Ok(list(parts.collect::<Outcome<Vec<_>>>()?.concat()))
    }),
    ("product", |it| {
        let mut rows = vec![Vec::new()];
        for at in 0..it.given.len() {
            let items = it.items(at, "iterable")?;
            if rows.len().saturating_mul(items.len()) > MOST_ITEMS {
                return Err(fail(RUNAWAY));
            }
            let longer = |row: Vec<Value>| {
                items.iter().map(move |item| [&row[..], std::slice::from_ref(item)].concat())
            };
            rows = rows.into_iter().flat_map(longer).collect();
        }
        Ok(list(rows.into_iter().map(Tuple::from)))
    }),
];
