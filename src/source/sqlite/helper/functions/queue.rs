//! A first-in, first-out queue of numbers that keeps only its newest ones in memory.

use std::collections::VecDeque;

use rusqlite::Result;

use super::{TempFile, failure};

/// 64 KiB. A group or window frame of at most this many values never touches the file.
const MAX_IN_MEMORY: usize = 8192;

const KEY_BYTES: usize = size_of::<u64>();

/// How much of the file is read at a time.
const READ_BYTES: u64 = 64 << 10;

/// Keys in the order in which they came: the oldest in a temporary file, the newest in memory.
#[derive(Default)]
pub struct Queue {
    /// Holds the oldest keys, from byte `start` to byte `end`.
    file: TempFile,
    start: u64,
    end: u64,
    newest: VecDeque<u64>,
}

impl Queue {
    pub fn len(&self) -> u64 {
        (self.end - self.start) / KEY_BYTES as u64 + self.newest.len() as u64
    }

    pub fn memory(&self) -> usize {
        self.newest.capacity() * KEY_BYTES
    }

    pub fn push(&mut self, key: u64) -> Result<()> {
        if self.newest.len() == MAX_IN_MEMORY {
            self.spill()?;
        }
        self.newest.push_back(key);
        Ok(())
    }

    pub fn drop_oldest(&mut self) {
        if self.start < self.end {
            self.start += KEY_BYTES as u64;
        } else {
            self.newest.pop_front();
        }
    }

    /// Visits every key, from the oldest to the newest.
    pub fn scan(&self, visit: &mut dyn FnMut(u64)) -> Result<()> {
        let mut buffer = Vec::new();
        let mut offset = self.start;
        while offset < self.end {
            let length = READ_BYTES.min(self.end - offset);
            buffer.resize(length as usize, 0);
            self.file
                .read_at(offset, &mut buffer)
                .map_err(|error| failure(error.message))?;
            for bytes in buffer.as_chunks::<KEY_BYTES>().0 {
                visit(u64::from_ne_bytes(*bytes));
            }
            offset += length;
        }
        self.newest.iter().for_each(|key| visit(*key));
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        if self.start == self.end {
            // Nothing in the file is needed any more, so its space can be used again.
            self.start = 0;
            self.end = 0;
        }
        let mut bytes = Vec::with_capacity(self.newest.len() * KEY_BYTES);
        for key in &self.newest {
            bytes.extend_from_slice(&key.to_ne_bytes());
        }
        self.file
            .write_at(self.end, &bytes)
            .map_err(|error| failure(error.message))?;
        self.end += bytes.len() as u64;
        self.newest.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_keep_their_order_through_the_file() {
        let mut queue = Queue::default();
        (0..30_000).for_each(|key| queue.push(key).unwrap());
        (0..5).for_each(|_| queue.drop_oldest());
        let mut seen = Vec::new();
        queue.scan(&mut |key| seen.push(key)).unwrap();
        assert!(seen.into_iter().eq(5..30_000));
        assert_eq!(queue.len(), 29_995);
        assert_eq!(queue.memory(), 64 << 10);
    }

    #[test]
    fn a_short_queue_writes_nothing_however_many_keys_pass() {
        let mut queue = Queue::default();
        for key in 0..30_000 {
            queue.push(key).unwrap();
            if key >= 500 {
                queue.drop_oldest();
            }
        }
        assert_eq!(queue.file.len(), 0);
    }
}
