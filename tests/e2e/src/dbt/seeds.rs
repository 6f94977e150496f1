//! A seed as people save it gives the clean file's table, or a message that names the cause.

use super::project;

const CLEAN: &str = "id,name,price\n1,Zoë,1.5\n2,\"a,b\",\n";

#[test]
fn a_seed_may_have_a_byte_order_mark_other_line_ends_and_empty_lines() {
    let utf16 = [0xFEFF].into_iter().chain(CLEAN.encode_utf16()).flat_map(u16::to_le_bytes);
    let saved = [
        CLEAN.as_bytes().to_vec(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into_bytes(),
        format!("\n{}", CLEAN.replace('\n', "\n\n")).into_bytes(),
        utf16.collect(),
    ];
    let project = project(&[("seeds/items.csv", "")]);
    for bytes in saved {
        std::fs::write(project.path("seeds/items.csv"), bytes).unwrap();
        project.alluvia("seed").ok();
        assert_eq!(
            project.rows("SELECT id + 1, name, price * 2 FROM items"),
            ["2|Zoë|3.0", "3|a,b|NULL"]
        );
    }
}

#[test]
fn a_seed_that_cannot_be_read_says_why_and_keeps_its_table() {
    let project = project(&[("seeds/items.csv", CLEAN)]);
    project.alluvia("seed").ok();
    let cases: [(&[u8], _); 6] = [
        (b"id;name\n1;a\n", "set the seed's `delimiter`"),
        (b"Items of March\nid,name\n1,a\n", "remove any title above the header"),
        (b"Items,,\nid,name,price\n1,a,2\n", "remove any title above the header"),
        (b"id,price\n1,\"1,50\"\n", "write decimals with a point"),
        (b"id,name\n1,Zo\xeb\n", "save it as UTF-8"),
        (b"", "must give each column a name"),
    ];
    for (bytes, cause) in cases {
        std::fs::write(project.path("seeds/items.csv"), bytes).unwrap();
        project.alluvia("seed").exits(1).says("seeds/items.csv").says(cause);
        assert_eq!(project.rows("SELECT id FROM items"), ["1", "2"]);
    }
}
