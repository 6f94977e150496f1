//! Messages and positions that no server or ledger would give make a result or an error, and never a panic.

use alluvia_fuzz::{survives, survives_bytes};
use alluvia_plugin_sdk::change_log::Part;
use alluvia_plugin_sdk::{SqlType, serde_json};

use super::pgoutput::{Message, parse};
use super::position::Position;
use super::table::{Table, Wanted};
use crate::types::Binary;

const RELATION: &[u8] =
    b"R\0\0\0\x07public\0t\0d\0\x02\x01id\0\0\0\0\x17\xff\xff\xff\xff\0note\0\0\0\0\x19\xff\xff\xff\xff";
const ROW: &[u8] = b"\0\x02b\0\0\0\x04\0\0\0\x01b\0\0\0\x02\xc3\xa9";
const KEY: &[u8] = b"\0\x02b\0\0\0\x04\0\0\0\x02n";
const UNCHANGED: &[u8] = b"\0\x02b\0\0\0\x04\0\0\0\x01u";

fn table() -> Table {
    let wanted = |name: &str, oid: u32, ty| {
        let json = serde_json::json!({"name": name, "type_oid": oid, "modifier": -1, "number": 1});
        Wanted::new(
            &serde_json::from_value(json).unwrap(),
            name == "id",
            Some(Binary::Plain(ty)),
            true,
        )
    };
    Table::new(
        Position::at(0),
        vec![wanted("id", 23, SqlType::Int32), wanted("note", 25, SqlType::Text)],
    )
}

#[test]
fn damaged_messages_give_an_error_or_whole_rows() {
    let messages: [&[&[u8]]; 8] = [
        &[RELATION],
        &[b"I\0\0\0\x07N", ROW],
        &[b"U\0\0\0\x07K", KEY, b"N", ROW],
        &[b"U\0\0\0\x07O", ROW, b"N", UNCHANGED],
        &[b"D\0\0\0\x07K", KEY],
        &[b"T\0\0\0\x02\0\0\0\0\x07\0\0\0\x08"],
        &[b"B", &[1; 20]],
        &[b"C", &[1; 25]],
    ];
    let messages = messages.map(<[_]>::concat);
    survives_bytes(&messages, |_, damaged| {
        let (mut table, mut places) = (table(), None);
        for bytes in [RELATION, damaged, &messages[2]] {
            match parse(bytes, &mut Vec::new()) {
                Some(Message::Relation { columns, .. }) => places = table.places(&columns),
                Some(Message::Change { is_insert, old, new, .. }) => {
                    if places.as_ref().is_none_or(|at| table.add(at, is_insert, old, new).is_err())
                    {
                        return false;
                    }
                }
                Some(_) => {}
                None => return false,
            }
        }
        let Part::Rows { operations, arrays, .. } = table.take(0) else { return false };
        for array in arrays {
            array.to_data().validate_full().unwrap();
            assert_eq!(array.len(), operations.len());
        }
        true
    });
}

#[test]
fn a_damaged_position_is_refused_or_is_printed_as_it_is_read() {
    survives(&["16/B374D848", "0/64 FFFFFFFF/C8 :4294967295:4294967290,7"], |_, text| {
        let Some(position) = Position::parse(text) else { return false };
        let again = Position::parse(&position.to_string()).unwrap();
        for commit in [0, position.resume, position.end, u64::MAX] {
            assert_eq!(again.includes(commit, 8), position.includes(commit, 8));
        }
        true
    });
}
