use crate::Error;

/// Collects decompressed bytes up to a limit.
///
/// The buffer keeps its length, and with it the bytes of earlier batches, so that reusing it
/// costs no zeroing.
pub(super) struct Output<'a> {
    buffer: &'a mut Vec<u8>,
    written: usize,
    limit: usize,
}

impl<'a> Output<'a> {
    pub fn new(buffer: &'a mut Vec<u8>, limit: usize) -> Self {
        Self { buffer, written: 0, limit }
    }

    pub fn written(&self) -> &[u8] {
        &self.buffer[..self.written]
    }

    /// Space for the next `len` bytes. It may reach past the limit, so the caller bounds `len`.
    pub fn room(&mut self, len: usize) -> &mut [u8] {
        let end = self.written + len;
        if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        }
        &mut self.buffer[self.written..end]
    }

    /// Space for the next step of a decoder that does not know how much is to come.
    pub fn room_to_stream(&mut self) -> &mut [u8] {
        self.room(128 << 10)
    }

    pub fn check_fits(&self, len: usize) -> Result<(), Error> {
        if len > self.limit - self.written {
            return Err(Error::TooLarge { limit: self.limit, decompressed: true });
        }
        Ok(())
    }

    /// Keeps the first `len` bytes of the room that was last handed out.
    pub fn advance(&mut self, len: usize) -> Result<(), Error> {
        self.check_fits(len)?;
        self.written += len;
        Ok(())
    }
}
