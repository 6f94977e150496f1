//! Damaged files, selectors and durations give a result or an error, and never a panic.
//! `ALLUVIA_FUZZ=100000` sets the number of tries.

use fastrand::Rng;

use super::*;

const FILES: [(&str, &str); 6] = [
    (
        "alluvia.yaml",
        "name: p\nvars: {a: 1}\nconnectors:\n  pg: {driver: postgres, dsn: '${DSN:-x}'}\nprod:\n  vars: {a: 2}",
    ),
    (".env", "export A='b c' # d\nB=\"e\\n${A}\"\nC=f"),
    ("macros/m.sql", "{% macro cents(x, by=100) -%} {{ x }} / {{ by }} {%- endmacro %}"),
    (
        "models/a.sql",
        "-- tags: x, y\n{{ config(materialized='incremental', unique_key=['id', \"é\"], retry={'delay': '1h30m'}) }}\n\
         SELECT {{ cents('n') }} FROM {{ ref('b') }} /* c */ {% if is_incremental() %} WHERE t > '{{ var(\"a\") }}' {% endif %};",
    ),
    (
        "models/b.yaml",
        "incremental: true\ntimeout: PT1.5S\nrefresh: {cron: '*/5 1-3 L * MON#2', time_zone: UTC}\nstate: {sql: SELECT max(t) AS t}\n\
         partitions: {glob: {path: 's3://b/{{ .env.A }}/*.csv', last: 3}}\nsql: |\n  SELECT $$x$$ FROM c.\"d\" {{- if and incremental (ne .state.t nil) }} '{{ .partition.uri | printf \"%5s\" }}' {{ end }}",
    ),
    ("models/c.sql", "-- @materialize: true\nWITH w AS (FROM b) SELECT E'\\'' FROM w"),
];

/// Returns the text with a few pieces removed, repeated or inserted.
fn damaged(text: &str, rng: &mut Rng) -> String {
    let pieces: Vec<_> = "{{~}}~{%~%}~{#~'~\"~`~\\~$~${~(~)~[~]~{~}~:~,~-~--~/*~*~+~.~|~#~&~=~\n~\r~\t~ ~\0~é~🦀~\u{feff}~0~99999999999999999999999~1e999"
        .split('~')
        .collect();
    let mut chars: Vec<_> = text.chars().collect();
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=chars.len());
        let end = chars.len().min(start + rng.usize(..12));
        let (cut, put) = match rng.u8(..4) {
            0 => (start..end, Vec::new()),
            1 => (start..start, chars[start..end].repeat(rng.usize(1..4))),
            _ => (start..start, pieces[rng.usize(..pieces.len())].chars().collect()),
        };
        chars.splice(cut, put);
    }
    chars.into_iter().collect()
}

fn tries() -> u64 {
    std::env::var("ALLUVIA_FUZZ").map_or(1000, |tries| tries.parse().unwrap())
}

/// Runs `read` on damaged forms of the texts, of which it must accept some and refuse others.
fn survives(texts: &[&str], read: impl Fn(usize, &str) -> bool) {
    let accepted = (0..tries()).filter(|seed| {
        let rng = &mut Rng::with_seed(*seed);
        let which = rng.usize(..texts.len());
        let text = damaged(texts[which], rng);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| read(which, &text)));
        outcome.unwrap_or_else(|_| panic!("seed {seed} panicked on {text:?}"))
    });
    assert!((1..tries()).contains(&(accepted.count() as u64)));
}

#[test]
fn damaged_files_never_panic() {
    let project = project(&FILES);
    project.load();
    survives(&FILES.map(|(_, text)| text), |which, text| {
        let (path, sound) = FILES[which];
        project.write(path, text);
        let read = project.try_load().and_then(|files| {
            Graph::build(&files, &|_| Some("main".into())).and_then(|_| files.connector("pg"))
        });
        project.write(path, sound);
        read.is_ok()
    });
}

#[test]
fn damaged_selectors_never_panic() {
    let files = project(&FILES).load();
    let graph = Graph::build(&files, &|_| Some("main".into())).unwrap();
    survives(&["+a+", "tag:x,b+ c", "models/*", "[a-c]?"], |_, text| {
        graph.select(&files, &[text.to_owned()], &[]).is_ok()
    });
}

#[test]
fn damaged_durations_never_panic() {
    survives(&["90", "1.5h30m", "7 days", "P1DT2.25S"], |_, text| parse_duration(text).is_some());
}
