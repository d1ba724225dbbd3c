//! Numbered lines from chunks of a file, however it was saved.

/// The largest record, as JSON with Base64, and room to spare.
const LONGEST_LINE: usize = 16 << 20;
const BOM: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("it is longer than 16 MiB")]
    TooLong,
    #[error("its lines end in a carriage return alone; convert them with `tr '\\r' '\\n'`")]
    CarriageReturns,
    #[error("it is UTF-16 or UTF-32; convert it to UTF-8, as with `iconv -f UTF-16 -t UTF-8`")]
    WideText,
    #[error("it is compressed; pipe it through `gzip -dc`")]
    Compressed,
    #[error(
        "its JSON is spread over lines; pipe it through `jq -c .`, or `jq -c '.[]'` for an array"
    )]
    IndentedJson,
}

#[derive(Default)]
pub struct Lines {
    buffer: Vec<u8>,
    /// Where the current line starts, and how far it is known to have no newline.
    start: usize,
    searched: usize,
    /// Set while the rest of a line that was too long goes by.
    skipping: bool,
    ended: bool,
    /// Of the line returned last, counting blank ones.
    pub number: u64,
}

impl Lines {
    pub fn push(&mut self, chunk: &[u8]) {
        self.buffer.drain(..self.start);
        (self.searched, self.start) = (self.searched - self.start, 0);
        self.buffer.extend_from_slice(chunk);
    }

    /// What is left is a line, though it has no newline.
    pub fn end(&mut self) {
        self.ended = true;
    }

    /// The next line that is not blank, with its number. None until more is pushed.
    pub fn next(&mut self) -> Option<(u64, Result<&[u8], Unreadable>)> {
        loop {
            let rest = &self.buffer[self.searched..];
            let newline = memchr::memchr(b'\n', rest).map(|at| self.searched + at);
            let mut line = self.start..newline.unwrap_or(self.buffer.len());
            self.searched = newline.map_or(line.end, |at| at + 1);
            let is_whole = newline.is_some() || (self.ended && !line.is_empty());
            if !is_whole && !self.skipping && line.len() <= LONGEST_LINE {
                return None;
            }
            self.start = self.searched;
            if std::mem::replace(&mut self.skipping, !is_whole) {
                newline?;
                continue;
            }

            self.number += 1;
            let text = &self.buffer[line.clone()];
            if let Some(problem) = judge(text, self.number == 1, newline.is_some()) {
                return Some((self.number, Err(problem)));
            }
            // Files that were joined with `cat` have a mark each.
            line.start += if text.starts_with(BOM) { BOM.len() } else { 0 };
            line.end -= text.iter().rev().take_while(|&&byte| byte == b'\r').count();
            if !self.buffer[line.clone()].trim_ascii_start().is_empty() {
                return Some((self.number, Ok(&self.buffer[line])));
            }
        }
    }
}

fn judge(line: &[u8], is_first: bool, has_newline: bool) -> Option<Unreadable> {
    match line {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, 0, 0xfe, 0xff, ..] if is_first => {
            Some(Unreadable::WideText)
        }
        [0x1f, 0x8b, ..] if is_first => Some(Unreadable::Compressed),
        _ if is_first && !has_newline && line.trim_ascii_end().contains(&b'\r') => {
            Some(Unreadable::CarriageReturns)
        }
        _ => (line.len() > LONGEST_LINE).then_some(Unreadable::TooLong),
    }
}
