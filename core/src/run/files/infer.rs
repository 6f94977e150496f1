//! Infers the type of a file's column that `columns` does not declare. It is the first candidate type that changes none
//! of the values, or else text.

use alluvia_abi::{SqlType, TimeUnit, Value};

use crate::run::contract::{Rule, Separators, advice, excerpt, is_code, spelling_advice};

const CANDIDATES: [SqlType; 6] = [
    SqlType::Boolean,
    SqlType::Int64,
    SqlType::Float64,
    SqlType::Date,
    SqlType::Timestamp(TimeUnit::Micro),
    SqlType::TimestampTz(TimeUnit::Micro),
];

/// How many values are sampled, to tell whether a column that stays text was meant to hold numbers or dates.
const SAMPLE: usize = 50;

/// Longer whole numbers are probably identifiers, and a double would sooner or later round one of them.
const DIGITS_OF_A_DOUBLE: usize = 15;

pub(super) struct Inference {
    /// The rules that every value so far has passed.
    candidates: Vec<Rule>,
    /// The value that ruled out the last candidate.
    odd_one: Option<Value>,
    /// Whether only JSON can hold all values.
    is_nested: bool,
    points: Separators,
    sample: Vec<Value>,
    text: Rule,
    /// Whether the format has types, as JSON does. A string is then never taken for a number or a boolean.
    is_typed: bool,
}

impl Inference {
    /// `text` is the rule that keeps the column as text.
    pub(super) fn new(text: Rule, is_typed: bool) -> Self {
        Self {
            candidates: CANDIDATES.map(|ty| Rule { ty, ..text.clone() }).into(),
            odd_one: None,
            is_nested: false,
            points: Separators::default(),
            sample: Vec::new(),
            text,
            is_typed,
        }
    }

    pub(super) fn see(&mut self, value: &Value) {
        self.is_nested |= matches!(value, Value::Json(_));
        if self.sample.len() < SAMPLE {
            self.sample.push(value.clone());
        }
        if self.candidates.is_empty() {
            return;
        }
        let (is_typed, mut is_date) = (self.is_typed, false);
        self.candidates.retain(|rule| {
            // Every date is also a valid timestamp, so we need not parse it twice.
            let passes = (is_date && matches!(rule.ty, SqlType::Timestamp(_)))
                || (suggests(value, rule, is_typed) && rule.apply(value).is_ok());
            is_date = passes && rule.ty == SqlType::Date && rule.spelling.date_format.is_none();
            passes
        });
        if self.candidates.is_empty() {
            self.odd_one = Some(value.clone());
        }
        if let Value::Text(text) = value {
            self.points.see(text);
        }
    }

    fn doubtful(&self) -> Option<Value> {
        let is_open = !self.is_typed && self.text.spelling.decimal_separator.is_none();
        self.points.ambiguous().filter(|_| is_open && !self.candidates.is_empty()).map(Value::from)
    }

    pub(super) fn is_blank(&self) -> bool {
        self.sample.is_empty()
    }

    pub(super) fn ty(&self) -> SqlType {
        match self.candidates.first() {
            _ if self.is_nested => SqlType::Json,
            Some(rule) if !self.sample.is_empty() && self.doubtful().is_none() => rule.ty.clone(),
            _ => SqlType::Text,
        }
    }

    /// If the values look like numbers or dates but the column stays text, explains why and what to set.
    pub(super) fn warning(&self) -> Option<String> {
        let odd = self.doubtful().or(self.odd_one.clone()).filter(|_| !self.is_nested)?;
        let is_text_anyway = |value: &Value| match value {
            Value::Text(text) if self.is_typed => {
                !text.contains(['/', '-', '.']) || is_amount(text)
            }
            Value::Text(text) => is_plain_code(text),
            _ => false,
        };
        let kinds = [
            SqlType::Float64,
            SqlType::Timestamp(TimeUnit::Nano),
            SqlType::TimestampTz(TimeUnit::Nano),
        ];
        let kinds = kinds.map(|ty| Rule { ty, ..self.text.clone() });
        let kind_of = |value: &Value| kinds.iter().find(|rule| rule.apply(value).is_ok());
        let is_alike = |value: &&Value| {
            let text = value.to_string();
            !is_text_anyway(value)
                && (kind_of(value).is_some()
                    || is_amount(&text)
                    || spelling_advice(&self.text, &text).is_some())
        };
        if is_plain_code(&odd.to_string())
            || self.sample.iter().filter(is_alike).count() * 2 < self.sample.len()
        {
            return None;
        }
        let remedy = spelling_advice(&self.text, &odd.to_string()).filter(|_| !self.is_typed);
        let usual = self.sample.iter().find_map(kind_of).unwrap_or(&kinds[self.is_typed as usize]);
        Some(format!(
            "the column \"{}\" is kept as text, because of {}: {}",
            self.text.name,
            excerpt(&odd.to_string()),
            remedy.unwrap_or_else(|| advice(usual, &odd, !self.is_typed))
        ))
    }
}

/// Whether a value looks like one of the rule's type. It is not enough that it could be converted.
fn suggests(value: &Value, Rule { ty, spelling, .. }: &Rule, is_typed: bool) -> bool {
    let is_number = matches!(ty, SqlType::Int64 | SqlType::Float64);
    let (text, is_bare) = match value {
        Value::Text(text) if is_typed => {
            return !is_number && *ty != SqlType::Boolean && !text.is_empty();
        }
        Value::Text(text) => (text, false),
        Value::Decimal(text) if is_number => (text, true),
        other => return matches!((other, ty), (Value::Boolean(_), SqlType::Boolean)),
    };
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, ""));
    let has_point =
        mantissa.contains(|c| matches!(c, '.' | ',') && (is_bare || Some(c) != spelling.thousands));
    match ty {
        SqlType::Int64 => exponent.is_empty() && !has_point,
        // 12E3 is as likely a code as a number.
        SqlType::Float64 if !exponent.is_empty() => {
            is_bare || has_point || exponent.starts_with(['+', '-'])
        }
        SqlType::Float64 => {
            text.contains(|c: char| c.is_ascii_digit())
                && (has_point || text.len() <= DIGITS_OF_A_DOUBLE)
        }
        _ => true,
    }
}

/// Whether the text is a postcode or the like, and not a date that begins with a zero.
fn is_plain_code(text: &str) -> bool {
    is_code(text) && !text.contains(['/', '.', '-', ','])
}

/// Whether the whole text is a number, perhaps with a currency, a unit or an accountant's parentheses.
fn is_amount(text: &str) -> bool {
    let amount = text
        .rsplit_once(' ')
        .filter(|(_, unit)| unit.len() <= 3)
        .map_or(text, |(amount, _)| amount);
    let amount = amount.trim_matches(|c: char| "()-%$€£¥ ".contains(c));
    amount.starts_with(|c: char| c.is_ascii_digit())
        && amount.replace(',', "").parse::<f64>().is_ok()
}
