//! Reads a seed's CSV file, and gives each column the type that dbt would.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use jiff::civil;
use regex_lite::Regex;

use super::{entries, flag, text};
use crate::project::invalid;
use crate::template::dbt::{Dialect, Resource, quoted};
use crate::{Error, Location, Result};

/// A seed is held in memory.
const LARGEST: u64 = 256 << 20;

const CURRENCIES: &str = "؋$ƒ៛¥₡₱£€¢﷼₪₩₭₮₦฿₤₫";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

#[derive(Debug)]
pub(crate) struct Seed {
    location: Location,
    delimiter: u8,
    /// The types under `column_types`.
    declared: HashMap<String, String>,
    /// The marks around a column's name, if names are quoted.
    quotes: Option<[String; 2]>,
    types: HashMap<String, String>,
    keeps_text: bool,
}

type Cells = Vec<Option<String>>;

/// A seed's values as text, and the SQL that gives them their names and types.
pub(crate) struct SeedRows {
    pub rows: Vec<Cells>,
    pub columns: Vec<SeedColumn>,
}

pub(crate) struct SeedColumn {
    name: String,
    ty: String,
    is_boolean: bool,
}

impl SeedColumn {
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The column in a select list, given the SQL of its text.
    pub(crate) fn selected(&self, text: &str) -> String {
        // Not every warehouse casts a text to a boolean, but each casts a digit.
        let value = match self.is_boolean {
            true => format!("CASE {text} WHEN '1' THEN 1 WHEN '0' THEN 0 END"),
            false => text.to_owned(),
        };
        format!("CAST({value} AS {}) AS {}", self.ty, self.name)
    }
}

/// Gives a value's plain spelling, if it is of one type.
type Reader = fn(&str) -> Option<String>;

/// The types in the order in which they are tried, each with the usual name for it.
const TYPES: [(&str, &str, Reader); 6] = [
    ("integer", "integer", whole),
    ("float", "float8", number),
    ("date", "date", |text| {
        civil::Date::strptime("%Y-%m-%d", text)
            .ok()
            .filter(|_| has_year(text))
            .map(|it| it.to_string())
    }),
    ("timestamp", "timestamp", |text| {
        civil::DateTime::strptime("%Y-%m-%d %H:%M:%S", text)
            .ok()
            .filter(|_| has_year(text) && text.contains(' '))
            .map(|it| it.to_string())
    }),
    ("timestamp", "timestamp", iso_time),
    ("boolean", "boolean", boolean),
];

fn has_year(text: &str) -> bool {
    text.find('-') == Some(4)
}

fn boolean(text: &str) -> Option<String> {
    ["false", "true"]
        .iter()
        .position(|word| word.eq_ignore_ascii_case(text))
        .map(|digit| digit.to_string())
}

/// A number may have a currency's sign, a percent sign, and commas between its thousands.
fn number(text: &str) -> Option<String> {
    static GROUPED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\d{1,3}(,\d{3})+(\.\d*)?$"));
    let text = text.trim_matches('%');
    let (sign, digits) = text.strip_prefix('-').map_or(("", text), |digits| ("-", digits));
    let digits = digits.trim_matches(|c: char| !c.is_ascii_digit() && CURRENCIES.contains(c));
    let digits = if digits.contains(',') && GROUPED.is_match(digits) {
        digits.replace(',', "")
    } else {
        digits.replace('_', "")
    };
    Some(format!("{sign}{}", digits.trim_start_matches('+')))
        .filter(|plain| plain.parse::<f64>().is_ok())
}

fn whole(text: &str) -> Option<String> {
    let plain = number(text)?;
    match plain.split_once('.') {
        _ if plain.contains(['e', 'E']) => {
            plain.parse::<f64>().ok().filter(|it| it.fract() == 0.0).map(|it| format!("{it:.0}"))
        }
        Some((digits, zeros)) => zeros.bytes().all(|b| b == b'0').then(|| digits.to_owned()),
        None => plain.ends_with(|c: char| c.is_ascii_digit()).then_some(plain),
    }
}

/// A time with an offset is stored in UTC.
fn iso_time(text: &str) -> Option<String> {
    let pieces = jiff::fmt::temporal::Pieces::parse(text).ok().filter(|_| text.contains('T'))?;
    let local = pieces.date().to_datetime(pieces.time()?);
    Some(
        local
            .checked_sub(jiff::SignedDuration::from_secs(
                pieces.to_numeric_offset().map_or(0, |it| it.seconds()).into(),
            ))
            .ok()?
            .to_string(),
    )
}

fn is_null(text: &str) -> bool {
    text.trim().is_empty() || text.trim().eq_ignore_ascii_case("null")
}

/// A warehouse that reads the file itself takes `'` for its quote if every value that begins with one ends with one.
fn drop_single_quotes(rows: &mut [Cells]) {
    let inside = |text: &str| Some(text.strip_prefix('\'')?.strip_suffix('\'')?.replace("''", "'"));
    let is_quoted =
        |cell: &&mut Option<String>| cell.as_ref().is_some_and(|text| text.starts_with('\''));
    let quoted = Vec::from_iter(rows.iter_mut().flatten().filter(is_quoted));
    if quoted.iter().all(|cell| cell.as_deref().and_then(inside).is_some()) {
        quoted.into_iter().for_each(|cell| {
            *cell = cell.as_deref().and_then(inside).filter(|text| !text.is_empty())
        });
    }
}

impl Seed {
    pub(super) fn of(resource: &Resource, dialect: &Dialect) -> Result<Self> {
        let (conventions, setting) =
            (&dialect.conventions, |key| resource.config.get(key).and_then(flag));
        let [delimiter] =
            *resource.configured("delimiter").unwrap_or(",").replace("\\t", "\t").as_bytes()
        else {
            return Err(invalid(&resource.location, "`delimiter` must be one character, of ASCII"));
        };
        Ok(Self {
            location: resource.location.clone(),
            delimiter,
            declared: entries(&resource.config["column_types"])
                .filter_map(|(name, ty)| Some((name.clone(), text(ty)?)))
                .collect(),
            quotes: setting("quote_columns")
                .unwrap_or(conventions.quoting)
                .then(|| conventions.quotes.clone()),
            types: conventions.seed_types.clone(),
            keeps_text: conventions.keeps_seed_text && setting("fast") != Some(false),
        })
    }

    fn refuse(&self, line: Option<u64>, why: String) -> Error {
        Error::data(why).at(Location::new(&self.location.path, line.map(|line| line as usize)))
    }

    pub(crate) fn read(&self, root: &Path) -> Result<SeedRows> {
        let text = self.text(root)?;
        let (names, mut rows) = self.cells(&text)?;
        let column = |(at, name): (usize, &String)| {
            let (ty, is_boolean) = self.settle(name, &mut rows, at)?;
            Ok(SeedColumn {
                name: self
                    .quotes
                    .as_ref()
                    .map_or_else(|| name.clone(), |quotes| quoted(name, quotes)),
                ty,
                is_boolean,
            })
        };
        let columns = names.iter().enumerate().map(column).collect::<Result<_>>()?;
        if self.keeps_text && !text.contains('"') {
            drop_single_quotes(&mut rows);
        }
        Ok(SeedRows { columns, rows })
    }

    fn text(&self, root: &Path) -> Result<String> {
        let mut bytes = Vec::new();
        std::fs::File::open(root.join(&self.location.path))
            .and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes))
            .map_err(|error| self.refuse(None, format!("cannot read the file: {error}")))?;
        if bytes.len() as u64 > LARGEST {
            return Err(self
                .refuse(None, format!("a seed may have at most {} MiB", LARGEST >> 20))
                .with_hint("read the file in a model"));
        }
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Ok(text.into_owned()),
            _ => Err(self
                .refuse(None, "the file is not text in UTF-8".to_owned())
                .with_hint("save it as UTF-8")),
        }
    }

    /// The header and the rows.
    fn cells(&self, text: &str) -> Result<(Vec<String>, Vec<Cells>)> {
        let header = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
        let is_narrow = !header.contains(char::from(self.delimiter));
        if let Some(other) = header.chars().find(|c| is_narrow && ",;\t|".contains(*c)) {
            let why = format!(
                "the header has no {:?}, so {other:?} seems to separate the values",
                char::from(self.delimiter)
            );
            return Err(self.refuse(Some(1), why).with_hint("set the seed's `delimiter`"));
        }
        // In a file of one column, an empty line is a row with no value.
        let filled = (is_narrow && !text.contains('"')).then(|| {
            text.trim_start()
                .lines()
                .flat_map(|line| [if line.is_empty() { "\"\"" } else { line }, "\n"])
                .collect::<String>()
        });
        let text = filled.as_deref().unwrap_or(text);
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(self.delimiter)
            .flexible(true)
            .from_reader(text.as_bytes());
        let unreadable = |error: csv::Error| {
            self.refuse(error.position().map(csv::Position::line), error.to_string())
        };
        let names: Vec<_> =
            reader.headers().map_err(unreadable)?.iter().map(str::to_owned).collect();
        let mut seen = HashSet::new();
        if names.is_empty()
            || names.iter().any(|name| name.trim().is_empty() || !seen.insert(name.to_lowercase()))
        {
            let why = "the first line must give each column a name of its own".to_owned();
            return Err(self.refuse(Some(1), why).with_hint("remove any title above the header"));
        }
        let mut rows = Vec::new();
        for record in reader.records() {
            let record = record.map_err(unreadable)?;
            if record.len() > names.len() {
                let why = format!(
                    "this row has {} values, and the header has {}",
                    record.len(),
                    names.len()
                );
                let hint =
                    "quote a value that holds the delimiter, and remove any title above the header";
                return Err(self
                    .refuse(record.position().map(csv::Position::line), why)
                    .with_hint(hint));
            }
            rows.push(
                (0..names.len())
                    .map(|at| record.get(at).filter(|it| !it.is_empty()).map(str::to_owned))
                    .collect(),
            );
        }
        Ok((names, rows))
    }

    /// Gives a column's values their plain spelling. It gives the column's type, and whether that is a boolean.
    fn settle(&self, name: &str, rows: &mut [Cells], at: usize) -> Result<(String, bool)> {
        static SIZED: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"(?i)^(?:n?var|n)?char(?:acter)?(?: varying)?\s*\(\s*(\d+)\s*\)")
        });
        static DECIMAL_COMMA: LazyLock<Regex> = LazyLock::new(|| pattern(r"^-?\d+,\d+$"));
        let values = || {
            rows.iter()
                .filter_map(|row| row[at].as_deref())
                .filter(|it| !is_null(it))
                .map(str::trim)
        };
        let spelt = |label: &str, usual: &str| {
            self.types.get(label).map_or(usual, String::as_str).to_owned()
        };
        let fits = |read: Reader| values().all(|value| read(value).is_some());
        let (ty, read) = match self.declared.get(name) {
            Some(ty) => (
                ty.clone(),
                Some(boolean as Reader)
                    .filter(|read| ty.to_lowercase().starts_with("bool") && fits(*read)),
            ),
            None => match TYPES.iter().find(|(.., read)| fits(*read)) {
                Some((label, usual, read)) => (spelt(label, usual), Some(*read)),
                // dbt would drop these commas.
                None if values()
                    .all(|value| number(value).is_some() || DECIMAL_COMMA.is_match(value)) =>
                {
                    let odd = values().find(|value| number(value).is_none()).unwrap_or_default();
                    return Err(self.refuse(None, format!("the column `{name}` has the number {odd}, which no usual type holds as it is written"))
                        .with_hint("write decimals with a point, or give the column a type under `column_types`"));
                }
                None => (spelt("text", "text"), None),
            },
        };
        // A cast would cut a value that an insert refuses.
        let size = SIZED
            .captures(&ty)
            .and_then(|found| found[1].parse::<usize>().ok())
            .filter(|_| !self.keeps_text);
        if let Some(long) =
            values().find(|value| size.is_some_and(|size| value.chars().count() > size))
        {
            return Err(self.refuse(
                None,
                format!("the column `{name}` is {ty}, which is too short for {long:?}"),
            ));
        }
        if self.keeps_text {
            return Ok((ty, false));
        }
        let is_boolean = read.is_some() && values().next().is_some() && fits(boolean);
        for cell in rows.iter_mut().map(|row| &mut row[at]) {
            *cell = cell.take().and_then(|value| match read {
                Some(read) => read(value.trim()),
                None => (!is_null(&value)).then_some(value),
            });
        }
        Ok((ty, is_boolean))
    }
}
