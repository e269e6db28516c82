//! Rescans under trouble on the network: nothing is falsely fixed, removed or added, and real fixes still close.

mod kinds;
mod network;
mod rescans;
mod scene;
