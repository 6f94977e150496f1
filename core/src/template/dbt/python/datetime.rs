//! Python's modules `datetime` and `pytz`.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, civil};
use minijinja::value::{DynObject, Object, ObjectRepr, Tuple};
use minijinja::{State, Value};

use super::{Arguments, Functions, Module, Outcome, fail, unknown_method};

const FIELDS: [&str; 7] = ["year", "month", "day", "hour", "minute", "second", "microsecond"];
const DAY: i128 = 86_400_000_000;

const DATETIME: Functions = &[
    ("datetime", |it| Moment::naive(civil::DateTime::ZERO).replaced(it)),
    ("now", |it| Ok(Moment::at(Timestamp::now(), zone_in(it, 0, "tz")?)?.into())),
    ("today", |_| Ok(Moment::at(Timestamp::now(), None)?.into())),
    ("utcnow", |_| Ok(Moment::naive(TimeZone::UTC.to_datetime(Timestamp::now())).into())),
    ("fromtimestamp", |it| {
        let micros = f64::try_from(it.value(0, "timestamp")?.clone())? * 1e6;
        let instant = Timestamp::from_microsecond(micros.round() as i64).map_err(invalid)?;
        Ok(Moment::at(instant, zone_in(it, 1, "tz")?)?.into())
    }),
    ("fromisoformat", |it| {
        let text = it.text(0, "date_string")?;
        let pieces = jiff::fmt::temporal::Pieces::parse(&text).map_err(invalid)?;
        let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        Ok(Moment { zone: pieces.to_numeric_offset().map(TimeZone::fixed), ..Moment::naive(local) }
            .into())
    }),
    ("strptime", |it| {
        let format = it.text(1, "format")?.replace(".%f", "%.f");
        let mut parts =
            BrokenDownTime::parse(format, it.text(0, "date_string")?).map_err(invalid)?;
        if parts.to_date().is_err() {
            parts.set_year(parts.year().or(Some(1900))).map_err(invalid)?;
            parts.set_month(parts.month().or(Some(1))).map_err(invalid)?;
            parts.set_day(parts.day().or(Some(1))).map_err(invalid)?;
        }
        let naive = Moment::naive(parts.to_datetime().map_err(invalid)?);
        Ok(Moment { zone: parts.offset().map(TimeZone::fixed), ..naive }.into())
    }),
    ("strftime", |it| moment_in(it, 0)?.strftime(&it.text(1, "format")?)),
];

const DATE: Functions = &[
    ("date", |it| Moment::date(civil::Date::ZERO).replaced(it)),
    ("today", |_| Ok(Moment::date(Moment::at(Timestamp::now(), None)?.local.date()).into())),
    ("fromisoformat", |it| {
        Ok(Moment::date(it.text(0, "date_string")?.parse().map_err(invalid)?).into())
    }),
];

pub(super) fn module() -> Value {
    Module::with_fields("datetime", &[("timedelta", Delta::create)], |name| match name {
        "datetime" => Some(Module::value("datetime", DATETIME)),
        "date" => Some(Module::value("date", DATE)),
        _ => None,
    })
}

pub(super) fn pytz() -> Value {
    const FUNCTIONS: Functions = &[("timezone", |it| {
        Ok(Value::from_object(Zone(TimeZone::get(&it.text(0, "zone")?).map_err(invalid)?)))
    })];
    Module::with_fields("pytz", FUNCTIONS, |name| {
        name.eq_ignore_ascii_case("utc").then(|| Value::from_object(Zone(TimeZone::UTC)))
    })
}

fn invalid(error: jiff::Error) -> minijinja::Error {
    fail(error.to_string())
}

fn zone_in(arguments: &Arguments, at: usize, name: &str) -> Outcome<Option<TimeZone>> {
    let zone = |value: &Value| value.downcast_object_ref::<Zone>().map(|zone| zone.0.clone());
    let not_one = || fail(format!("`{name}` must be a zone from `modules.pytz`"));
    arguments.get(at, name).map(|value| zone(value).ok_or_else(not_one)).transpose()
}

fn moment_in(arguments: &Arguments, at: usize) -> Outcome<&Moment> {
    arguments.value(at, "dt")?.downcast_object_ref().ok_or_else(|| fail("this is not a datetime"))
}

/// A `date` or a `datetime`.
#[derive(Clone, Debug)]
pub(crate) struct Moment {
    local: civil::DateTime,
    zone: Option<TimeZone>,
    is_date: bool,
}

impl From<Moment> for Value {
    fn from(moment: Moment) -> Self {
        Self::from_object(moment)
    }
}

impl Moment {
    pub(crate) fn naive(local: civil::DateTime) -> Self {
        Self { local, zone: None, is_date: false }
    }

    pub(crate) fn date(date: civil::Date) -> Self {
        Self { is_date: true, ..Self::naive(date.into()) }
    }

    pub(crate) fn utc(local: civil::DateTime) -> Self {
        Self { zone: Some(TimeZone::UTC), ..Self::naive(local) }
    }

    /// With no zone, it is this machine's time.
    pub(crate) fn at(instant: Timestamp, zone: Option<TimeZone>) -> Outcome<Self> {
        let instant = Timestamp::from_microsecond(instant.as_microsecond()).map_err(invalid)?;
        let local = zone.clone().unwrap_or_else(TimeZone::system).to_datetime(instant);
        Ok(Self { zone, ..Self::naive(local) })
    }

    fn instant(&self) -> Outcome<Timestamp> {
        self.zone.clone().unwrap_or_else(TimeZone::system).to_timestamp(self.local).map_err(invalid)
    }

    /// The last hours of the year 9999, which projects use for "never", are past the latest instant.
    fn offset(&self) -> Offset {
        self.zone
            .clone()
            .unwrap_or_else(TimeZone::system)
            .to_offset(self.instant().unwrap_or(Timestamp::MAX))
    }

    /// The values of [`FIELDS`].
    fn fields(&self) -> [i64; 7] {
        let it = self.local;
        let [month, day, hour, minute, second] =
            [it.month(), it.day(), it.hour(), it.minute(), it.second()].map(i64::from);
        [it.year().into(), month, day, hour, minute, second, (it.subsec_nanosecond() / 1000).into()]
    }

    fn replaced(&self, arguments: &Arguments) -> Outcome {
        let mut fields = self.fields();
        for (at, name) in FIELDS.iter().enumerate() {
            fields[at] = arguments.number(at, name, fields[at])?;
        }
        let small = |at: usize| i8::try_from(fields[at]).unwrap_or(i8::MAX);
        let year = i16::try_from(fields[0]).unwrap_or(i16::MAX);
        let nanos = i32::try_from(fields[6].saturating_mul(1000)).unwrap_or(i32::MAX);
        let local =
            civil::DateTime::new(year, small(1), small(2), small(3), small(4), small(5), nanos);
        let zone = match arguments.passed(FIELDS.len(), "tzinfo") {
            Some(_) => zone_in(arguments, FIELDS.len(), "tzinfo")?,
            None => self.zone.clone(),
        };
        Ok(Self { local: local.map_err(invalid)?, zone, is_date: self.is_date }.into())
    }

    fn strftime(&self, format: &str) -> Outcome {
        let format = format.replace("%f", "%6f");
        let mut parts = BrokenDownTime::from(self.local);
        parts.set_offset(Some(self.offset()));
        let zoned = self.zone.clone().and_then(|zone| self.local.to_zoned_datetime(zone).ok());
        let text = match (zoned, &self.zone) {
            (Some(zoned), _) => jiff::fmt::strtime::format(format, &zoned),
            (None, Some(_)) => parts.to_string(format),
            (None, None) => parts.to_string(format.replace("%z", "").replace("%Z", "")),
        };
        text.map(Value::from).map_err(invalid)
    }

    fn isoformat(&self, separator: &str) -> Outcome {
        let fraction = if self.local.subsec_nanosecond() == 0 { "" } else { ".%f" };
        let offset = if self.zone.is_some() { "%:z" } else { "" };
        let time = if self.is_date {
            String::new()
        } else {
            format!("{separator}%H:%M:%S{fraction}{offset}")
        };
        self.strftime(&format!("%Y-%m-%d{time}"))
    }

    fn since(&self, other: &Self) -> SignedDuration {
        match (&self.zone, &other.zone) {
            (None, None) => self.local.duration_since(other.local),
            _ => {
                self.local.duration_since(other.local)
                    - self.offset().duration_since(other.offset())
            }
        }
    }
}

impl Object for Moment {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match key.as_str()? {
            "tzinfo" => Some(self.zone.clone().map(Zone).map(Value::from_object).into()),
            name => FIELDS.iter().position(|own| *own == name).map(|at| self.fields()[at].into()),
        }
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        name: &str,
        given: &[Value],
    ) -> Outcome {
        let (arguments, weekday) = (Arguments::new(given), self.local.weekday());
        match name {
            "strftime" => self.strftime(&arguments.text(0, "format")?),
            "isoformat" => {
                self.isoformat(&arguments.some_text(0, "sep").unwrap_or_else(|| "T".into()))
            }
            "replace" => self.replaced(&arguments),
            "date" => Ok(Self::date(self.local.date()).into()),
            "astimezone" => {
                let zone = zone_in(&arguments, 0, "tz")?.unwrap_or_else(TimeZone::system);
                Ok(Self::at(self.instant()?, Some(zone))?.into())
            }
            "timestamp" => {
                Ok(self.since(&Self::utc(civil::date(1970, 1, 1).into())).as_secs_f64().into())
            }
            "weekday" => Ok(weekday.to_monday_zero_offset().into()),
            "isoweekday" => Ok(weekday.to_monday_one_offset().into()),
            "isocalendar" => {
                let week = self.local.iso_week_date();
                let parts = vec![
                    Value::from(week.year()),
                    week.week().into(),
                    weekday.to_monday_one_offset().into(),
                ];
                Ok(Tuple::from(parts).into())
            }
            _ => Err(unknown_method()),
        }
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        Some(self.since(other.downcast_ref()?).cmp(&SignedDuration::ZERO))
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.isoformat(" ").unwrap_or_else(|_| self.local.to_string().into()))
    }
}

/// A `timedelta`, in microseconds.
#[derive(Debug)]
struct Delta(i128);

impl Delta {
    fn create(arguments: &Arguments) -> Outcome {
        let units = [
            ("days", 864e8),
            ("seconds", 1e6),
            ("microseconds", 1.0),
            ("milliseconds", 1e3),
            ("minutes", 6e7),
            ("hours", 36e8),
            ("weeks", 6048e8),
        ];
        let mut micros = 0.0;
        for (at, (name, size)) in units.into_iter().enumerate() {
            micros +=
                arguments.get(at, name).map_or(Ok(0.0), |it| f64::try_from(it.clone()))? * size;
        }
        Ok(Value::from_object(Self((micros.round() as i64).into())))
    }
}

impl Object for Delta {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        self.0 != 0
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(Value::from(match key.as_str()? {
            "days" => self.0.div_euclid(DAY),
            "seconds" => self.0.rem_euclid(DAY) / 1_000_000,
            "microseconds" => self.0.rem_euclid(1_000_000),
            _ => return None,
        } as i64))
    }

    fn call_method(self: &Arc<Self>, _: &mut State<'_, '_>, name: &str, _: &[Value]) -> Outcome {
        (name == "total_seconds").then(|| (self.0 as f64 / 1e6).into()).ok_or_else(unknown_method)
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        Some(self.0.cmp(&other.downcast_ref::<Self>()?.0))
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (days, seconds) = (self.0.div_euclid(DAY), self.0.rem_euclid(DAY) / 1_000_000);
        if days != 0 {
            write!(f, "{days} day{}, ", if days.abs() == 1 { "" } else { "s" })?;
        }
        write!(f, "{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
        Some(self.0.rem_euclid(1_000_000))
            .filter(|it| *it != 0)
            .map_or(Ok(()), |it| write!(f, ".{it:06}"))
    }
}

/// Moves a time or a `timedelta` by a `timedelta`, if that is what the values are.
pub(super) fn shift(value: &Value, by: &Value, backwards: bool) -> Option<Outcome> {
    let (by, sign) = (by.downcast_object_ref::<Delta>()?.0, if backwards { -1 } else { 1 });
    if let Some(Delta(own)) = value.downcast_object_ref() {
        return Some(Ok(Value::from_object(Delta(own.saturating_add(sign * by)))));
    }
    let moment = value.downcast_object_ref::<Moment>()?;
    let micros = sign * if moment.is_date { by.div_euclid(DAY) * DAY } else { by };
    let local = moment
        .local
        .checked_add(SignedDuration::from_micros(micros.try_into().unwrap_or(i64::MAX)));
    Some(local.map(|local| Moment { local, ..moment.clone() }.into()).map_err(invalid))
}

pub(super) fn between(later: &Value, earlier: &Value) -> Option<Outcome> {
    let length = later.downcast_object_ref::<Moment>()?.since(earlier.downcast_object_ref()?);
    Some(Ok(Value::from_object(Delta(length.as_micros()))))
}

#[derive(Debug)]
struct Zone(TimeZone);

impl Object for Zone {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        name: &str,
        given: &[Value],
    ) -> Outcome {
        let local = || {
            Ok(Moment {
                zone: Some(self.0.clone()),
                ..moment_in(&Arguments::new(given), 0)?.clone()
            }
            .into())
        };
        if name == "localize" { local() } else { Err(unknown_method()) }
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.iana_name().unwrap_or("UTC"))
    }
}
