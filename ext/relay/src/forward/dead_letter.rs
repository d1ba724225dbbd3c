//! The file of records that were given up. docs/forward.md defines its format.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fmt, path};

use telekinesis_core::Record;
use telekinesis_core::clock::epoch_millis;

use super::failure::Failure;
use super::settings::DeadLetter;
use crate::record_json::{field, write_open};

const VERSION: u32 = 1;

pub struct DeadLetterFile(PathBuf);

impl DeadLetterFile {
    /// Creates it now, so that a wrong path is found before a record depends on it.
    pub fn open(DeadLetter { path, .. }: &DeadLetter) -> Result<Self, String> {
        let opened = path::absolute(path).and_then(|path| append(&path, b"").map(|()| Self(path)));
        opened.map_err(|cause| format!("the dead-letter file {path:?} cannot be written: {cause}"))
    }

    /// Returns once the line is on the disk.
    pub async fn append(
        &self,
        record: &Record,
        shard: &str,
        failure: &Failure,
        attempts: u64,
    ) -> io::Result<()> {
        let mut line = Vec::new();
        write_open(&mut line, record, Some(shard));
        field(&mut line, "version", VERSION);
        field(&mut line, "failure", failure.kind);
        field(&mut line, "attempts", attempts);
        field(&mut line, "gaveUpAt", epoch_millis(SystemTime::now()));
        line.extend_from_slice(b"}\n");
        let path = self.0.clone();
        tokio::task::spawn_blocking(move || append(&path, &line)).await?
    }
}

impl fmt::Display for DeadLetterFile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(out)
    }
}

/// Opens the file each time, so that it can be moved away while the forwarder runs.
fn append(path: &Path, line: &[u8]) -> io::Result<()> {
    let mut file =
        OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    // Other processes may share it.
    file.lock()?;
    let mut last = [b'\n'];
    match file.metadata()?.len() {
        // A new file's name must outlast a power cut too.
        0 => File::open(path.parent().unwrap_or(path))?.sync_all()?,
        length => file.read_exact_at(&mut last, length - 1)?,
    }
    // A crash or a full disk can leave half a line, which must not spoil this one.
    if last != [b'\n'] {
        file.write_all(b"\n")?;
    }
    file.write_all(line)?;
    file.unlock()?;
    file.sync_data()
}
