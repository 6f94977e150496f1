//! Rules for values, which must arrive exactly or else fail the run with their column named.

use alluvia_abi::TimeUnit::{Micro, Nano};
use alluvia_abi::{Column, SqlType, Value};
use fastrand::Rng;

use super::prelude::*;
use crate::Failure;
use crate::fixture::{TIMESTAMP, same, same_rows};
use crate::random::values;
use crate::refusals::{Case, Role};

listed! {
    AnyPair: [
        integers_and_booleans_arrive_exactly,
        floats_arrive_exactly,
        decimals_arrive_exactly,
        text_and_bytes_arrive_exactly,
        dates_and_times_arrive_exactly,
        intervals_uuids_and_json_arrive_exactly,
        lists_and_structs_arrive_exactly,
        nan_and_infinities_arrive_or_are_refused,
        extreme_values_arrive_or_are_refused,
        an_empty_result_still_has_its_columns,
        a_key_may_be_of_any_plain_type,
        random_texts_stay_text_in_a_template,
    ],
    TwoConnectors: [random_values_go_there_and_back],
}

/// A column's type, and the values to put in it.
type Sample = (SqlType, Vec<Value>);

fn sample(ty: SqlType, texts: &[&str]) -> Result<Sample> {
    let wrong = |text| Failure::new(format!("the scenario's `{text}` is not a {ty}"));
    let values = texts.iter().map(|text| Value::parse(&ty, text).ok_or_else(|| wrong(text)));
    Ok((ty.clone(), values.collect::<Result<_>>()?))
}

/// Fills the source with an `id` and a column for each sample. The last row is NULL in them all.
fn given_samples(fixture: &mut Fixture, samples: &[Sample]) -> Result<Vec<Vec<Value>>> {
    let column = |(at, (ty, _)): (usize, &Sample)| Column::new(format!("sample_{at}"), ty.clone());
    let mut columns = vec![Column::new("id", SqlType::Int64)];
    columns.extend(samples.iter().enumerate().map(column));
    let longest = samples.iter().map(|(_, values)| values.len()).max().unwrap_or(0);
    let row = |(at, id): (usize, i64)| {
        let cells = samples.iter().map(|(_, values)| values.get(at).cloned().into());
        std::iter::once(id.into()).chain(cells).collect()
    };
    let rows: Vec<_> = (0..=longest).zip(0..).map(row).collect();
    fixture.given_values(&columns, &rows)?;
    Ok(rows)
}

/// The values must survive a first load, a merge over themselves, and a merge as new rows.
fn arrive_exactly(fixture: &mut Fixture, samples: &[Sample]) -> Result {
    let rows = given_samples(fixture, samples)?;
    same_rows("the source", &rows, &fixture.source.read("source")?.values)?;
    fixture.model(&[BY_ID])?;
    for kind in [First, Incremental] {
        fixture.run_as(kind)?;
        fixture.expect_values(&rows)?;
    }
    fixture.destination.delete(SUBJECT, "id > 0")?;
    fixture.run_as(Incremental)?;
    fixture.expect_values(&rows)
}

fn integers_and_booleans_arrive_exactly(fixture: &mut Fixture) -> Result {
    let samples = [
        sample(SqlType::Int8, &["-128", "127", "0"])?,
        sample(SqlType::Int16, &["-32768", "32767"])?,
        sample(SqlType::Int32, &["-2147483648", "2147483647"])?,
        sample(SqlType::Int64, &["-9223372036854775808", "9223372036854775807"])?,
        sample(SqlType::Boolean, &["true", "false"])?,
    ];
    arrive_exactly(fixture, &samples)
}

fn floats_arrive_exactly(fixture: &mut Fixture) -> Result {
    let doubles = ["0.1", "0.30000000000000004", "-1.7976931348623157e308", "2.5e-308"];
    let samples =
        [sample(SqlType::Float32, &["0.5", "-16777216"])?, sample(SqlType::Float64, &doubles)?];
    arrive_exactly(fixture, &samples)
}

fn decimals_arrive_exactly(fixture: &mut Fixture) -> Result {
    let decimal = |precision, scale| SqlType::Decimal { precision, scale };
    let nines = "9".repeat(38);
    let samples = [
        sample(decimal(12, 6), &["0.012330", "-999999.999999", "0"])?,
        sample(decimal(38, 0), &[&nines, &format!("-{nines}")])?,
        sample(decimal(38, 18), &["12345678901234567890.123456789012345678"])?,
        sample(SqlType::Numeric, &["0.1", "-12345678901234567890.5", "100"])?,
    ];
    arrive_exactly(fixture, &samples)
}

fn text_and_bytes_arrive_exactly(fixture: &mut Fixture) -> Result {
    let long = "å".repeat(3000);
    let texts =
        ["", "NULL", " padded ", "\\N", "O'Brien \"x\" \\", "a\tb\r\nc,d", "日本語 🦀", &long];
    let samples =
        [sample(SqlType::Text, &texts)?, sample(SqlType::Bytes, &["\\x", "\\x00ff275c00"])?];
    arrive_exactly(fixture, &samples)
}

fn dates_and_times_arrive_exactly(fixture: &mut Fixture) -> Result {
    // The third falls in an hour that Los Angeles skips, and the fourth before the epoch.
    let instants = [
        "0001-01-01T00:00:00",
        "9999-12-31T23:59:59.999999",
        "2024-03-10T02:30:00.031153",
        "1969-12-31T23:59:59.999999",
    ];
    let samples = [
        sample(SqlType::Date, &["0001-01-01", "9999-12-31", "1582-10-10", "2024-02-29"])?,
        sample(SqlType::Time(Micro), &["00:00:00", "23:59:59.999999"])?,
        sample(TIMESTAMP, &instants)?,
        sample(SqlType::TimestampTz(Micro), &instants)?,
    ];
    arrive_exactly(fixture, &samples)
}

fn intervals_uuids_and_json_arrive_exactly(fixture: &mut Fixture) -> Result {
    let documents = [r#"{"a": [1, 2.5, null], "é'": "\"\\"}"#, "9007199254740993", r#""text""#];
    let samples = [
        sample(SqlType::Interval, &["P14M3DT3.000001S", "P0M-1DT0S", "P0M0DT90000S"])?,
        sample(SqlType::Uuid, &["f0e1d2c3-b4a5-4697-8879-6a5b4c3d2e1f"])?,
        sample(SqlType::Json, &documents)?,
    ];
    arrive_exactly(fixture, &samples)
}

fn lists_and_structs_arrive_exactly(fixture: &mut Fixture) -> Result {
    let list = |ty| SqlType::List(Box::new(ty));
    let pair = SqlType::Struct(vec![("n".into(), SqlType::Int64), ("s".into(), SqlType::Text)]);
    let of = |n: Value, s: Value| Value::Struct(vec![("n".into(), n), ("s".into(), s)]);
    let samples = [
        (
            list(SqlType::Int64),
            vec![Value::List(vec![1.into(), i64::MAX.into()]), Value::List(vec![])],
        ),
        (list(SqlType::Text), vec![Value::List(vec!["".into(), "NULL".into(), "a,\"{'".into()])]),
        (pair.clone(), vec![of(1.into(), "a".into()), of(Value::Null, "".into())]),
        (list(pair), vec![Value::List(vec![of(2.into(), Value::Null)])]),
    ];
    arrive_exactly(fixture, &samples)
}

/// Each value must arrive as it is, unless the source declares that it cannot hold it, or the
/// destination declares that it refuses it. The destination's error must then name the column.
fn arrive_or_are_refused(fixture: &mut Fixture, samples: Vec<(Case, Sample)>) -> Result {
    fixture.model(&["incremental: false", "materialize: true"])?;
    for (case, sample) in samples {
        let held = given_samples(fixture, std::slice::from_ref(&sample)).and_then(|rows| {
            let found = fixture.source.read("source")?;
            same_rows("the source", &rows, &found.values)?;
            Ok((rows, found.columns[1].ty.sql.clone()))
        });
        fixture.record_refusal(Role::Source, case, held.as_ref().err().map(Failure::message));
        let Ok((rows, held_as)) = held else { continue };
        let run = fixture.run_all(&RunOptions::default())?;
        let refusal = run.model(SUBJECT).and_then(|report| report.error.as_ref());
        match refusal {
            None => fixture.expect_values(&rows)?,
            Some(error) => mentions(&format!("{error:#}"), &["sample_0", "cast"])?,
        }
        // A destination has nothing to refuse if the value never leaves the warehouse, or if the
        // source keeps it as text or JSON for lack of its type.
        let is_disguised = held_as != sample.0 && matches!(held_as, SqlType::Text | SqlType::Json);
        match refusal {
            Some(error) if !fixture.crosses_connectors() => return Err(error.clone().into()),
            None if !fixture.crosses_connectors() || is_disguised => {}
            _ => fixture.record_refusal(Role::Destination, case, refusal.map(|why| why.message())),
        }
    }
    fixture.expect_no_stage()
}

fn nan_and_infinities_arrive_or_are_refused(fixture: &mut Fixture) -> Result {
    let (floats, times) = (["NaN", "Infinity", "-Infinity"], ["infinity", "-infinity"]);
    let samples = vec![
        (Case::Float32NotFinite, sample(SqlType::Float32, &floats)?),
        (Case::Float64NotFinite, sample(SqlType::Float64, &floats)?),
        (Case::NumericNan, sample(SqlType::Numeric, &["NaN"])?),
        (Case::DateInfinity, sample(SqlType::Date, &times)?),
        (Case::TimestampInfinity, sample(TIMESTAMP, &times)?),
        (Case::TimestamptzInfinity, sample(SqlType::TimestampTz(Micro), &times)?),
    ];
    arrive_or_are_refused(fixture, samples)
}

fn extreme_values_arrive_or_are_refused(fixture: &mut Fixture) -> Result {
    let (nanoseconds, list) = ("2024-01-31T10:00:00.000000001", vec![1.into(), Value::Null]);
    let samples = vec![
        (Case::NumericHuge, sample(SqlType::Numeric, &[&format!("1{}", "0".repeat(40))])?),
        (Case::NumericTiny, sample(SqlType::Numeric, &[&format!("0.{}1", "0".repeat(20))])?),
        (Case::TimestampNanoseconds, sample(SqlType::Timestamp(Nano), &[nanoseconds])?),
        (Case::DateFiveDigitYear, sample(SqlType::Date, &["12345-01-01"])?),
        (Case::TimeEndOfDay, sample(SqlType::Time(Micro), &["24:00:00"])?),
        (Case::TimeWithZone, sample(SqlType::TimeTz, &["10:00:00.5+02:00"])?),
        (Case::TextWithNul, sample(SqlType::Text, &["a\0b"])?),
        (Case::ListWithNull, (SqlType::List(Box::new(SqlType::Int64)), vec![Value::List(list)])),
    ];
    arrive_or_are_refused(fixture, samples)
}

fn an_empty_result_still_has_its_columns(fixture: &mut Fixture) -> Result {
    fixture.given("id int, amount decimal, val text, ts timestamp", &[])?;
    fixture.model(&[BY_ID])?;
    fixture.run()?;
    fixture.expect_columns("id, amount, val, ts")?;
    let empty = fixture.destination.describe(SUBJECT)?;
    fixture.gains(&["1, 1.5, a, 10:00"])?;
    fixture.run_with(&full_refresh())?;
    equal("the empty table's columns", empty, fixture.destination.describe(SUBJECT)?)
}

fn a_key_may_be_of_any_plain_type(fixture: &mut Fixture) -> Result {
    let samples = [
        sample(SqlType::Boolean, &["true"])?,
        sample(SqlType::Decimal { precision: 12, scale: 6 }, &["0.012330"])?,
        sample(SqlType::Bytes, &["\\x00ff"])?,
        sample(SqlType::Date, &["2024-02-29"])?,
        sample(SqlType::TimestampTz(Micro), &["2024-01-31T10:00:00.031153Z"])?,
        sample(SqlType::Uuid, &["f0e1d2c3-b4a5-4697-8879-6a5b4c3d2e1f"])?,
    ];
    let rows = given_samples(fixture, &samples)?;
    let key = "unique_key: [sample_0, sample_1, sample_2, sample_3, sample_4, sample_5]";
    fixture.model(&[&format!("output.{key}")])?;
    fixture.run()?;
    fixture.run()?;
    fixture.expect_values(&rows)?;
    fixture.start_over("history");
    fixture.model(&["incremental: null", &format!("snapshot: {{{key}, strategy: check}}")])?;
    fixture.run()?;
    fixture.run()?;
    let current = fixture.values(&["_is_current"])?.concat();
    let both = current.len() == 2 && current.iter().all(|flag| same(&Value::Boolean(true), flag));
    ensure(both, format_args!("the snapshot would hold two current rows, not {current:?}"))
}

fn random_values_go_there_and_back(fixture: &mut Fixture) -> Result {
    fixture.model(&["incremental: false", "materialize: true"])?;
    let (there, back) = (fixture.destination.connector, &fixture.source);
    let way_back = [
        format!("connector: {there}"),
        format!("output: {{connector: {}, schema: {}}}", back.connector, back.schema),
        "sql: SELECT * FROM {{ ref \"subject\" }}".to_owned(),
        "incremental: false".to_owned(),
    ];
    fixture.other_model("back", &way_back.each_ref().map(String::as_str))?;
    for seed in fixture.seeds.clone() {
        fixture.step(format!("seed {seed}"));
        let rng = &mut Rng::with_seed(seed);
        let mut sample = |ty| ((0..20).map(|_| values::value(rng, &ty)).collect(), ty);
        let samples: Vec<_> =
            values::types().into_iter().map(&mut sample).map(|(values, ty)| (ty, values)).collect();
        let rows = given_samples(fixture, &samples)?;
        report_of(&fixture.run_all(&RunOptions::default())?, "back", Outcome::Succeeded)?;
        fixture.expect_values(&rows)?;
        same_rows("the table that came back", &rows, &fixture.source.read("back")?.values)?;
    }
    Ok(())
}

fn random_texts_stay_text_in_a_template(fixture: &mut Fixture) -> Result {
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let pasted = names.map(|name| format!("'{{{{ .partition.{name} }}}}' AS {name}"));
    let sql = format!("sql: SELECT {}", pasted.join(", "));
    fixture.model(&["incremental: false", "partitions.sql: SELECT * FROM $source", &sql])?;
    for seed in fixture.seeds.clone() {
        fixture.step(format!("seed {seed}"));
        let rng = &mut Rng::with_seed(seed);
        let rows = [names.map(|_| Value::Text(values::text(rng))).to_vec()];
        fixture.given_values(&names.map(|name| Column::new(name, SqlType::Text)), &rows)?;
        fixture.run()?;
        fixture.expect_values(&rows)?;
    }
    Ok(())
}
