//! Models that follow their inputs, where the conformance scenarios cannot reach: kills, other processes and older releases.

mod faults;
mod graphs;
mod keys;
mod random;
