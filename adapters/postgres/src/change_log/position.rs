//! A position in the log, and the transactions that lie before it.
//!
//! A run stops at a snapshot, not at an LSN. Tables that are scanned and tables that follow the log then agree, and
//! nobody has to wait for a new slot, which would wait for every open transaction of the server. A transaction's
//! commit is written to the log a moment before snapshots see it, so near the stop its ID decides which side it is on.

use std::fmt;

/// Every transaction that committed before `resume` lies before the position, and none that committed from `end` on.
/// One between them does if the snapshot sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Position {
    pub resume: u64,
    pub end: u64,
    /// The first transaction that the snapshot does not see, and those before it that were still running.
    next: u32,
    running: Vec<u32>,
}

/// Reads an LSN as the server prints it.
pub(super) fn lsn(text: &str) -> Option<u64> {
    let (high, low) = text.split_once('/')?;
    Some(
        u64::from(u32::from_str_radix(high, 16).ok()?) << 32
            | u64::from(u32::from_str_radix(low, 16).ok()?),
    )
}

pub(super) fn lsn_text(lsn: u64) -> String {
    format!("{:X}/{:X}", lsn >> 32, lsn as u32)
}

impl Position {
    pub(super) fn at(lsn: u64) -> Self {
        Self { resume: lsn, end: lsn, next: 0, running: Vec::new() }
    }

    /// `snapshot` is as `txid_current_snapshot` prints it.
    pub(super) fn of_snapshot(resume: u64, end: u64, snapshot: &str) -> Option<Self> {
        let (next, running) = snapshot.split_once(':')?.1.split_once(':')?;
        let id = |text: &str| text.parse::<u64>().ok().map(|id| id as u32);
        let running = running.split_terminator(',').map(id).collect::<Option<_>>()?;
        Some(Self { resume, end, next: id(next)?, running })
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        match Vec::from_iter(text.split(' '))[..] {
            [only] => lsn(only).map(Self::at),
            [resume, end, snapshot] => Self::of_snapshot(lsn(resume)?, lsn(end)?, snapshot),
            _ => None,
        }
    }

    pub(super) fn resuming_at(&self, resume: u64) -> Self {
        Self { resume, ..self.clone() }
    }

    /// Whether the transaction with this ID, whose commit is at this LSN, lies before the position.
    pub(super) fn includes(&self, commit: u64, id: u32) -> bool {
        commit < self.resume || (commit < self.end && self.sees(id))
    }

    pub(super) fn sees(&self, id: u32) -> bool {
        id.wrapping_sub(self.next).cast_signed() < 0 && !self.running.contains(&id)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&lsn_text(self.resume))?;
        if self.resume < self.end {
            let running = Vec::from_iter(self.running.iter().map(u32::to_string)).join(",");
            write!(f, " {} :{}:{running}", lsn_text(self.end), self.next)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_the_stop_the_snapshot_decides_even_across_a_wraparound() {
        let position = Position::of_snapshot(100, 200, "4294967290:4294967301:4294967290").unwrap();
        let position = Position::parse(&position.to_string()).unwrap();
        assert!(position.includes(99, 4_294_967_290));
        assert!(!position.includes(100, 4_294_967_290));
        assert!(position.includes(150, 4_294_967_291) && position.includes(150, 4));
        assert!(!position.includes(150, 5) && !position.includes(200, 4));
    }

    #[test]
    fn a_position_with_no_transaction_in_doubt_is_one_lsn() {
        let position = Position::of_snapshot(0x1_0000_00AB, 0x1_0000_00AB, "5:9:5,7").unwrap();
        assert_eq!(position.to_string(), "1/AB");
        assert_eq!(Position::parse("1/AB"), Some(Position::at(0x1_0000_00AB)));
        assert_eq!(Position::parse(""), None);
    }
}
