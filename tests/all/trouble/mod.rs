//! Rescans under trouble on the network: nothing is falsely fixed, removed or added, and real fixes still close.

mod changes;
mod kinds;
mod network;
mod places;
mod record;
mod rescans;
mod scene;
