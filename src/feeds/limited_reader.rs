//! A reader that fails at a size limit. `Read::take` would instead end quietly, as if the file were
//! complete.

use std::cell::Cell;
use std::io::{self, Read};

/// Fails with `message` once more than `remaining` bytes have been read. The owner of `remaining`
/// may reset it, to limit each record instead of the whole file.
pub(super) struct LimitedReader<'a, R> {
    pub(super) inner: R,
    pub(super) remaining: &'a Cell<u64>,
    pub(super) message: &'static str,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.remaining.set(
            self.remaining
                .get()
                .checked_sub(length as u64)
                .ok_or_else(|| io::Error::other(self.message))?,
        );
        Ok(length)
    }
}
