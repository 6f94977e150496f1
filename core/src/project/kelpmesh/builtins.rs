//! The SQL that KelpMesh's built-in macros stand for.
//!
//! An expansion has brackets only where KelpMesh's has, since others would change the value of `year_month(d) * 2`.

use super::super::keys::is_among;
use crate::template::verbatim;

/// Each is a name and its SQL, in which `{1}` is the first argument. A name has a row for each number of arguments.
const MACROS: [(&str, &str); 39] = [
    ("age_in_days", "DATEDIFF('day', {1}, {2})"),
    ("cents_to_dollars", "CAST(({1} / 100) AS NUMERIC(16, 2))"),
    ("coalesce_zero", "COALESCE({1}, 0)"),
    ("contains", "POSITION({2} IN {1}) > 0"),
    ("current_utc", "CURRENT_TIMESTAMP"),
    ("dbt_current_timestamp", "CURRENT_TIMESTAMP"),
    ("dbt_now", "CURRENT_TIMESTAMP"),
    ("dbt_type_bigint", "'BIGINT'"),
    ("dbt_type_boolean", "'BOOLEAN'"),
    ("dbt_type_date", "'DATE'"),
    ("dbt_type_float", "'DOUBLE'"),
    ("dbt_type_int", "'INTEGER'"),
    ("dbt_type_numeric", "'DECIMAL'"),
    ("dbt_type_string", "'VARCHAR'"),
    ("dbt_type_timestamp", "'TIMESTAMP'"),
    ("div0", "CASE WHEN ({2}) <> 0 THEN ({1}) / ({2}) ELSE 0 END"),
    ("dollars_to_cents", "CAST(({1} * 100) AS BIGINT)"),
    ("email_domain", "SUBSTRING({1} FROM POSITION('@' IN {1}) + 1)"),
    (
        "haversine",
        "2 * 6371 * ASIN(SQRT(POWER(SIN((RADIANS({3}) - RADIANS({1})) / 2), 2) \
         + COS(RADIANS({1})) * COS(RADIANS({3})) * POWER(SIN((RADIANS({4}) - RADIANS({2})) / 2), 2)))",
    ),
    ("iff", "CASE WHEN {1} THEN {2} ELSE {3} END"),
    ("ifnull", "COALESCE({1}, {2})"),
    (
        "is_valid_email",
        "REGEXP_LIKE({1}, '^[-A-Za-z0-9._%+]+@[-A-Za-z0-9.]+[.][A-Za-z][A-Za-z]+$')",
    ),
    ("left_pad", "LPAD(CAST({1} AS VARCHAR), {2}, '0')"),
    ("left_pad", "LPAD(CAST({1} AS VARCHAR), {2}, {3})"),
    ("median", "PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY {1})"),
    ("nullif_empty", "NULLIF(TRIM({1}), '')"),
    ("nullifzero", "NULLIF({1}, 0)"),
    ("percentile", "PERCENTILE_CONT({2}) WITHIN GROUP (ORDER BY {1})"),
    ("phone_digits", "REGEXP_REPLACE({1}, '[^0-9]', '')"),
    ("quarter_start", "DATE_TRUNC('quarter', {1})"),
    ("regexp_extract", "REGEXP_EXTRACT({1}, {2}, 1)"),
    ("right_pad", "RPAD(CAST({1} AS VARCHAR), {2}, ' ')"),
    ("right_pad", "RPAD(CAST({1} AS VARCHAR), {2}, {3})"),
    ("safe_divide", "CASE WHEN ({2}) <> 0 THEN ({1}) / ({2}) ELSE 0 END"),
    ("safe_divide", "CASE WHEN ({2}) <> 0 THEN ({1}) / ({2}) ELSE {3} END"),
    ("url_extract_host", "REGEXP_EXTRACT({1}, 'https?://([^/?#]+)', 1)"),
    ("week_start", "DATE_TRUNC('week', {1})"),
    (
        "year_month",
        "CAST(EXTRACT(YEAR FROM {1}) AS INTEGER) * 100 + CAST(EXTRACT(MONTH FROM {1}) AS INTEGER)",
    ),
    ("zeroifnull", "COALESCE({1}, 0)"),
];

/// Each hashes any number of arguments, and has the SQL of one and the text that goes between two.
const HASHES: [(&str, &str, &str); 3] = [
    ("surrogate_key", "CAST(({1}) AS VARCHAR)", "-"),
    ("generate_surrogate_key", "CAST(({1}) AS VARCHAR)", "-"),
    ("hash_record", "COALESCE(CAST(({1}) AS VARCHAR), '')", "|"),
];

/// The drivers that need other SQL for a macro, its name, and that SQL. With none, the call stays as it is written,
/// because the warehouse's own function gives the same values and takes more types.
const BY_DRIVER: [(&str, &str, Option<&str>); 4] = [
    ("duckdb", "contains", None),
    ("duckdb", "median", None),
    (
        "duckdb",
        "is_valid_email",
        Some("REGEXP_FULL_MATCH({1}, '[-A-Za-z0-9._%+]+@[-A-Za-z0-9.]+[.][A-Za-z][A-Za-z]+')"),
    ),
    ("duckdb postgres", "dateadd", Some("(({3}) + ({2}) * CAST('1 ' || {1} AS INTERVAL))")),
];

/// The macro that gives other values than the warehouse's function of the same name.
pub(super) const REDEFINED: &str = "regexp_extract";

pub(super) fn exists(name: &str) -> bool {
    let names = MACROS.iter().map(|row| row.0).chain(HASHES.iter().map(|row| row.0));
    names.chain(BY_DRIVER.iter().map(|row| row.1)).any(|own| own == name)
}

/// Gives nothing for a call with a number of arguments that the macro does not take, which may be the warehouse's own.
pub(super) fn expand(name: &str, arguments: &[String], driver: &str) -> Option<String> {
    if let Some((_, part, between)) = HASHES.iter().find(|row| row.0 == name) {
        let parts = Vec::from_iter(arguments.iter().map(|argument| part.replace("{1}", argument)));
        let text = if parts.is_empty() {
            "''".to_owned()
        } else {
            parts.join(&format!(" || '{between}' || "))
        };
        return Some(format!("MD5({text})"));
    }
    let fits = |sql: &&str| {
        (1..=4).filter(|at| sql.contains(&format!("{{{at}}}"))).count() == arguments.len()
    };
    let sql = match BY_DRIVER.iter().find(|row| row.1 == name && is_among(driver, row.0)) {
        Some(row) => row.2.filter(fits),
        None => MACROS.iter().filter(|row| row.0 == name).map(|row| row.1).find(fits),
    };
    fill(sql?, |place| arguments.get(place.parse::<usize>().ok()?.checked_sub(1)?))
}

/// Puts an argument in the place of each `{name}`, if there is one for each. A doubled brace stands for itself.
pub(super) fn fill<'a>(sql: &str, argument: impl Fn(&str) -> Option<&'a String>) -> Option<String> {
    let (mut filled, mut rest) = (String::new(), sql);
    while let Some(at) = rest.find(['{', '}']) {
        let (brace, after) = rest[at..].split_at(1);
        filled.push_str(&rest[..at]);
        if let Some(after) = after.strip_prefix(brace) {
            filled.push_str(&verbatim(brace));
            rest = after;
        } else {
            let (name, after) = after.split_once('}').filter(|_| brace == "{")?;
            filled.push_str(argument(name)?);
            rest = after;
        }
    }
    Some(filled + rest)
}
