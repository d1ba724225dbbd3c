//! Whether everything put before a given moment is settled, in constant time for each record.

use std::collections::VecDeque;

/// Counts open ids, in spans that end wherever a flush began.
#[derive(Default)]
pub struct Unsettled {
    /// None is empty, so abandoned flushes leave nothing behind.
    sealed: VecDeque<Span>,
    since_last_seal: usize,
}

struct Span {
    end: u64,
    open: usize,
}

impl Unsettled {
    /// Counts an id beyond every seal.
    #[inline]
    pub fn open_newest(&mut self) {
        self.since_last_seal += 1;
    }

    /// Counts an id that is open already, so that it must be closed once more.
    pub fn open_again(&mut self, id: u64) {
        let index = self.span_of(id);
        *self.sealed.get_mut(index).map_or(&mut self.since_last_seal, |span| &mut span.open) += 1;
    }

    pub fn close(&mut self, id: u64) {
        let index = self.span_of(id);
        match self.sealed.get_mut(index) {
            None => self.since_last_seal -= 1,
            Some(Span { open: 1, .. }) => drop(self.sealed.remove(index)),
            Some(span) => span.open -= 1,
        }
    }

    /// `end` is the next id to be given out.
    pub fn seal(&mut self, end: u64) {
        if self.since_last_seal > 0 {
            self.sealed.push_back(Span { end, open: std::mem::take(&mut self.since_last_seal) });
        }
    }

    /// For an `end` that was sealed.
    pub fn any_before(&self, end: u64) -> bool {
        self.sealed.front().is_some_and(|span| span.end <= end)
    }

    pub fn is_empty(&self) -> bool {
        self.sealed.is_empty() && self.since_last_seal == 0
    }

    fn span_of(&self, id: u64) -> usize {
        self.sealed.partition_point(|span| span.end <= id)
    }
}
