//! A damaged CSV or JSON file loads or fails by itself, and never makes a run panic or hang.
//!
//! Each file is a model, so that none depends on another's columns. `ALLUVIA_FUZZ=100000` gives 4,000 of each format.

use alluvia_fuzz::{damaged, damaged_bytes, seeds};
use fastrand::Rng;

use super::save;
use crate::harness::Project;

const FILES_IN_A_RUN: usize = 100;

/// Each is a file's text, and the options with which it is read.
const CSV: [(&str, &str); 4] = [
    (
        "id,name,day,price\n1,\"a, \"\"é\"\"\nb\",2024-01-31,1.50\r\n\n2, c ,2024-02-01 10:00,2\nTotal,,,3.50\n",
        "",
    ),
    (
        "\u{feff}sep=;\nid;price;day\n1;1.234,5;31.01.2025\n2;n/a;01.02.2025;\n",
        ", decimal_separator: ',', thousands: '.', dateformat: '%d.%m.%Y', nullstr: n/a",
    ),
    (
        "A title\n# note\n1\t'a\\'b'\ttrue\n2\tc\n",
        ", skip: 1, comment: '#', quote: \"'\", escape: '\\', header: false, names: [id, a, b], null_padding: true",
    ),
    ("id|é|id\n1|2|3\nid|é|id\n4|5|6", ", encoding: windows-1252, filename: true"),
];
const JSON: [(&str, &str); 3] = [
    (
        "{\"id\": 1, \"o\": {\"x\": [1.5e3, null]}, \"day\": \"2024-01-31\"}\n\n{\"id\": 2, \"ID\": 3, \"t\": \"\\u00e9\\n\"}\n",
        "",
    ),
    ("[\n {\"id\": 1, \"n\": 12345678901234567890123},\n {\"id\": \"é\", \"b\": true}\n]", ""),
    ("{\n \"id\": 1,\n \"at\": \"2024-01-31T10:00:00+01:00\"\n}", ", filename: true"),
];

#[test]
fn damaged_csv_files_never_panic() {
    load_damaged("csv", &CSV);
}

#[test]
fn damaged_json_files_never_panic() {
    load_damaged("json", &JSON);
}

fn load_damaged(format: &str, sound: &[(&str, &str)]) {
    let (texts, mut outcomes) = (Vec::from_iter(sound.iter().map(|it| it.0)), Vec::new());
    for seeds in Vec::from_iter(seeds(25)).chunks(FILES_IN_A_RUN) {
        let project = Project::duckdb();
        for seed in seeds {
            let rng = &mut Rng::with_seed(*seed);
            let (text, options) = sound[rng.usize(..sound.len())];
            let bytes = match rng.u8(..5) {
                0 => damaged_bytes(text.as_bytes(), rng),
                _ => damaged(text, &texts, rng).into_bytes(),
            };
            save(&project, &format!("{seed}.{format}"), bytes);
            let keys = rng.choice(["", "on_bad_rows: quarantine\ncolumns: {id: integer}"]).unwrap();
            project.model(
                &format!("seed_{seed}"),
                &format!("files: {{glob: {seed}.{format}{options}}}\n{keys}"),
            );
        }
        let output = project.alluvia("run --json").hides("INTERNAL Error");
        assert!(matches!(output.status.code(), Some(0 | 1)), "{output}");
        outcomes.extend(output.each("models", "outcome"));
    }
    let count = |outcome: &str| outcomes.iter().filter(|it| *it == outcome).count();
    assert!(count("succeeded") > 0 && count("failed") > 0, "{outcomes:?}");
    assert_eq!(count("succeeded") + count("failed"), seeds(25).count());
}
