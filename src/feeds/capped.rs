//! A reader that fails at a limit, where `Read::take` would end as if the file were whole.

use std::cell::Cell;
use std::io::{self, Read};

/// Fails once more than `left` bytes have been read. Whoever holds `left` may top it up.
pub(super) struct Capped<'a, R> {
    pub inner: R,
    pub left: &'a Cell<u64>,
    pub complaint: &'static str,
}

impl<R: Read> Read for Capped<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.left.set(self.left.get().checked_sub(length as u64).ok_or_else(|| io::Error::other(self.complaint))?);
        Ok(length)
    }
}
