//! A child process that cannot outlive its host.

use std::io::{self, PipeWriter, Write};
use std::process::{ExitStatus, Stdio};

use tokio::process::{self, ChildStdin, ChildStdout, Command};

use super::Settings;

/// The leader of the child's process group. It kills the group when its input closes, which the
/// system sees to even if the host is killed. That takes the child's own children too. It is told
/// the child's id, since one such as `timeout` or `setsid` leaves for a group of that number.
const WATCHDOG: &str =
    r#"trap '' HUP INT QUIT TERM; read child; read _; kill -KILL "-$child"; kill -KILL 0"#;

/// Dropping it kills the group.
pub struct Child {
    process: process::Child,
    watchdog: process::Child,
    /// The watchdog's input.
    leash: Option<PipeWriter>,
}

impl Child {
    /// In a group of its own the child misses a terminal's Ctrl-C, and so can still checkpoint.
    pub fn spawn(settings: &Settings) -> io::Result<(Self, ChildStdin, ChildStdout)> {
        let (watched, mut leash) = io::pipe()?;
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "telekinesis-watchdog"])
            .env_clear()
            .process_group(0)
            .stdin(watched)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let mut process = Command::new(&settings.program)
            .args(&settings.arguments)
            .process_group(watchdog.id().expect("it has not been awaited") as i32)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        writeln!(leash, "{}", process.id().expect("it has not been awaited"))?;
        let pipes = process.stdin.take().zip(process.stdout.take());
        let (stdin, stdout) = pipes.expect("both are piped");
        Ok((Self { process, watchdog, leash: Some(leash) }, stdin, stdout))
    }

    /// Safe to cancel.
    pub async fn exit(&mut self) -> io::Result<ExitStatus> {
        let status = self.process.wait().await;
        // The watchdog must act now, before the child's id can be given to another process.
        self.leash = None;
        status
    }

    pub async fn kill(mut self) {
        self.process.start_kill().ok();
        self.exit().await.ok();
        self.watchdog.wait().await.ok();
    }
}
