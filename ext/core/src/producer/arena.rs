//! The memory that records are copied into: chunks, each reused once its records are settled.

use std::collections::VecDeque;
use std::mem;

use bytes::{Bytes, BytesMut};

const CHUNK_BYTES: usize = 256 << 10;
/// A larger record gets an allocation of its own, so that little is wasted at a chunk's end.
const LARGEST_TENANT: usize = CHUNK_BYTES / 8;
const MOST_PROBES: usize = 32;

pub struct Arena {
    current: BytesMut,
    filled: VecDeque<BytesMut>,
    /// With more chunks than this, a few slow records must be pinning many of them.
    expected_chunks: usize,
    chunks_since_repack: usize,
    wants_repack: bool,
}

impl Arena {
    pub fn new(buffer_bytes: usize) -> Self {
        Self {
            current: BytesMut::new(),
            filled: VecDeque::new(),
            expected_chunks: buffer_bytes / (CHUNK_BYTES - LARGEST_TENANT) + 4,
            chunks_since_repack: 0,
            wants_repack: false,
        }
    }

    #[inline]
    pub fn store(&mut self, first: &[u8], second: &[u8]) -> Bytes {
        let size = first.len() + second.len();
        if size > LARGEST_TENANT {
            return [first, second].concat().into();
        }
        if self.current.capacity() < size {
            self.next_chunk();
        }
        self.current.extend_from_slice(first);
        self.current.extend_from_slice(second);
        self.current.split().freeze()
    }

    /// Whether the records that remain should be moved together, to free the chunks that they pin.
    pub fn wants_repack(&self) -> bool {
        self.wants_repack
    }

    pub fn repack(&mut self, bytes: &mut Bytes) {
        if bytes.len() <= LARGEST_TENANT {
            *bytes = self.store(bytes, &[]);
        }
    }

    /// Frees the chunks that were added while others were pinned, or each repack would leave more.
    pub fn note_repacked(&mut self) {
        while self.filled.len() > self.expected_chunks && self.reclaim().is_some() {}
        self.wants_repack = false;
        self.chunks_since_repack = 0;
    }

    /// Each chunk is freed with its last record.
    pub fn release(&mut self) {
        self.current = BytesMut::new();
        self.filled = VecDeque::new();
    }

    #[cold]
    fn next_chunk(&mut self) {
        self.chunks_since_repack += 1;
        let next = self.reclaim().unwrap_or_else(|| {
            // A repack copies the whole buffer, so it waits for a fair share of new bytes.
            self.wants_repack |= self.filled.len() >= self.expected_chunks
                && self.chunks_since_repack > self.expected_chunks / 8;
            BytesMut::with_capacity(CHUNK_BYTES)
        });
        self.filled.push_back(mem::replace(&mut self.current, next));
    }

    fn reclaim(&mut self) -> Option<BytesMut> {
        let crowded = self.filled.len() >= self.expected_chunks;
        let probes = if crowded { self.filled.len() } else { MOST_PROBES };
        let mut oldest = self.filled.iter_mut().take(probes);
        let free = oldest.position(|chunk| chunk.try_reclaim(CHUNK_BYTES))?;
        self.filled.rotate_left(free);
        self.filled.pop_front()
    }
}
