//! Parses the messages of the output plugin `pgoutput`, in version 1 of its protocol.

/// The messages that bear on a mirror. A table is given by its OID.
pub(super) enum Message<'a> {
    Begin {
        commit: u64,
        id: u32,
    },
    Commit {
        end: u64,
    },
    Relation {
        table: u32,
        columns: Vec<RelationColumn>,
    },
    /// An insert has only a `new` row, and a delete only an `old` one. An update has an old row if its key changed, or if
    /// the table logs whole rows.
    Change {
        table: u32,
        is_insert: bool,
        old: Option<&'a [Cell<'a>]>,
        new: Option<&'a [Cell<'a>]>,
    },
    Truncate(Vec<u32>),
    Other,
}

pub(super) struct RelationColumn {
    pub name: Vec<u8>,
    pub is_identity: bool,
    pub type_oid: u32,
    pub modifier: i32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cell<'a> {
    Null,
    /// A large value that an update left as it was, and that the log therefore lacks.
    Unchanged,
    Text(&'a [u8]),
    Binary(&'a [u8]),
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn u32(&mut self) -> Option<u32> {
        self.take().map(u32::from_be_bytes)
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        self.0.split_off(..=self.0.iter().position(|byte| *byte == 0)?)?.strip_suffix(&[0])
    }

    fn row(&mut self, cells: &mut Vec<Cell<'a>>) -> Option<()> {
        let count = u16::from_be_bytes(self.take()?);
        cells.reserve(count.into());
        for _ in 0..count {
            cells.push(match self.take()? {
                [b'n'] => Cell::Null,
                [b'u'] => Cell::Unchanged,
                [form] => {
                    let length = self.u32()? as usize;
                    let value = self.0.split_off(..length)?;
                    if form == b'b' { Cell::Binary(value) } else { Cell::Text(value) }
                }
            });
        }
        Some(())
    }

    fn column(&mut self) -> Option<RelationColumn> {
        let ([flags], name) = (self.take()?, self.text()?.to_vec());
        let (type_oid, modifier) = (self.u32()?, self.u32()?.cast_signed());
        Some(RelationColumn { name, is_identity: flags & 1 == 1, type_oid, modifier })
    }
}

/// Gives `None` for a message that is cut short. `cells` is room for the values of its rows.
pub(super) fn parse<'a: 'c, 'c>(
    bytes: &'a [u8],
    cells: &'c mut Vec<Cell<'a>>,
) -> Option<Message<'c>> {
    let mut input = Input(bytes);
    Some(match input.take()? {
        [b'B'] => {
            let (commit, _time) = (u64::from_be_bytes(input.take()?), input.take::<8>()?);
            Message::Begin { commit, id: input.u32()? }
        }
        [b'C'] => {
            let _flags_and_start = input.take::<9>()?;
            Message::Commit { end: u64::from_be_bytes(input.take()?) }
        }
        [b'R'] => {
            let (table, _schema, _name, [_identity]) =
                (input.u32()?, input.text()?, input.text()?, input.take()?);
            let count = u16::from_be_bytes(input.take()?);
            Message::Relation {
                table,
                columns: (0..count).map(|_| input.column()).collect::<Option<_>>()?,
            }
        }
        [kind @ (b'I' | b'U' | b'D')] => {
            let (table, has_old) = (input.u32()?, input.take()? != [b'N']);
            input.row(cells)?;
            let split = if has_old { cells.len() } else { 0 };
            if has_old && kind == b'U' {
                let _new = input.take::<1>()?;
                input.row(cells)?;
            }
            let (old, new) = cells.split_at(split);
            let (old, new) = (has_old.then_some(old), (kind != b'D').then_some(new));
            Message::Change { table, is_insert: kind == b'I', old, new }
        }
        [b'T'] => {
            let (count, [_options]) = (input.u32()?, input.take()?);
            Message::Truncate((0..count).map(|_| input.u32()).collect::<Option<_>>()?)
        }
        _ => Message::Other,
    })
}
