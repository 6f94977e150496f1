//! The decoder against bytes that no server would send.
//! `ALLUVIA_FUZZ=100000` sets the number of tries for each type.

use super::*;
use crate::read::decode::Decoder;
use crate::types::Binary;

#[test]
fn damaged_values_give_an_error_or_a_valid_array_and_never_a_panic() {
    let db = database("CREATE TYPE pair AS (a numeric(9,3)[], b text, c interval)");
    let client = &mut connect(&db).client;
    let mut random = fastrand::Rng::with_seed(1);
    let tries = std::env::var("ALLUVIA_FUZZ").map_or(1000, |tries| tries.parse().unwrap());
    let (mut accepted, mut refused) = (0, 0);
    let printed = ["-12345::int2", "7", "9223372036854775807", "-1234567.125::numeric(19,7)"];
    let binary = [
        "true",
        "1::int2",
        "1::oid",
        "1.5::float8",
        "-12345678901234567890.125::numeric(38,7)",
        "1.5::numeric(3,1)",
        "12345.678::numeric",
        "'é'",
        "'{}'::jsonb",
        "current_date",
        "now()",
        "'10:00+02'::timetz",
        "'1 day'::interval",
        "md5('')::uuid",
        "ARRAY['a', NULL]",
        "ARRAY[ROW('{1.5,NULL}', 'b', '1 day')::pair, NULL]",
    ];
    for value in binary.into_iter().chain(printed) {
        let is_binary = binary.contains(&value);
        let sql = format!("SELECT {value}");
        let (statement, _) = client.describe(&sql, None).unwrap();
        let fields = &statement.fields;
        let form =
            Binary::of_all(client, &[(fields[0].oid, fields[0].modifier)]).unwrap().remove(0);
        let mut sound = Vec::new();
        let keep = |row: &alluvia_postgres_client::Cells| {
            let value = row.iter().flatten().next().unwrap();
            sound = [&(value.len() as i32).to_be_bytes(), value].concat();
            Ok(())
        };
        client.stream(&statement, &[is_binary], keep).unwrap();

        for _ in 0..tries {
            let mut bytes = sound.clone();
            for _ in 0..random.usize(1..4) {
                let (at, any) = (random.usize(..bytes.len()), random.u8(..));
                bytes[at] = random.choice([0, 1, b'.', b'9', 0x7f, 0x80, 0xff, any]).unwrap();
            }
            bytes.truncate(random.usize(..sound.len() * 8));
            let mut decoder =
                if is_binary { Decoder::new } else { Decoder::printed }(form.as_ref().unwrap());
            decoder.take(&mut sound.as_slice()).unwrap();
            match decoder.take(&mut bytes.as_slice()).and_then(|()| decoder.finish()) {
                Ok(array) => {
                    array.to_data().validate_full().unwrap();
                    assert_eq!(array.len(), 2);
                    accepted += 1;
                }
                Err(_) => refused += 1,
            }
        }
    }
    assert!(accepted > 1000 && refused > 1000, "{accepted} accepted, {refused} refused");
}
