//! Rescans under network failures: nothing is falsely fixed, removed or added, and real fixes still
//! close. `target` models the estate, `kinds` lists the failures, and `network` serves the one with
//! the other injected. The other modules hold the tests.

mod changes;
mod history;
mod kinds;
mod network;
mod rescans;
mod target;
mod vantages;
