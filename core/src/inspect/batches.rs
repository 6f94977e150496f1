//! A model's time batches as the ledger knows them.

use super::{BatchRange, BatchStanding, BatchStatus};
use crate::plan::calendar::{Axis, BatchState, Standing};
use crate::project::Batches;
use crate::{Result, clock};

pub(super) fn status(batches: &Batches, state: &BatchState) -> Result<BatchStatus> {
    let axis = Axis::new(&state.column.ty.sql, &batches.zone);
    let all = axis.batches(batches, axis.at(clock::second(clock::now())))?;
    let alike = all.chunk_by(|one, next| state.standing(one) == state.standing(next));
    let range = |alike: &[std::ops::Range<i64>]| BatchRange {
        start: axis.local(alike[0].start).to_string(),
        end: axis.local(alike[alike.len() - 1].end).to_string(),
        batches: alike.len(),
        standing: match state.standing(&alike[0]) {
            Some(Standing::Done) => BatchStanding::Done,
            Some(Standing::Open) => BatchStanding::Open,
            Some(Standing::Failed) => BatchStanding::Failed,
            None => BatchStanding::Missing,
        },
    };
    Ok(BatchStatus { size: batches.size.name(), ranges: alike.map(range).collect() })
}
