//! A child process that cannot outlive its host.

use std::io;
use std::process::{ExitStatus, Stdio};

use tokio::process::{self, ChildStdin, ChildStdout, Command};

use super::Settings;

/// The leader of the child's process group. It kills the group when its input closes, which the
/// system sees to even if the host is killed. That takes the child's own children too.
const WATCHDOG: &str = "trap '' HUP INT QUIT TERM; read _; kill -s KILL 0";

/// Dropping it kills the group.
pub struct Child {
    process: process::Child,
    watchdog: process::Child,
}

impl Child {
    /// In a group of its own the child misses a terminal's Ctrl-C, and so can still checkpoint.
    pub fn spawn(settings: &Settings) -> io::Result<(Self, ChildStdin, ChildStdout)> {
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "telekinesis-watchdog"])
            .env_clear()
            .process_group(0)
            .stdin(Stdio::piped())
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
        let pipes = process.stdin.take().zip(process.stdout.take());
        let (stdin, stdout) = pipes.expect("both are piped");
        Ok((Self { process, watchdog }, stdin, stdout))
    }

    /// Safe to cancel.
    pub async fn exit(&mut self) -> io::Result<ExitStatus> {
        self.process.wait().await
    }

    pub async fn kill(mut self) {
        self.process.kill().await.ok();
        // Waiting closes its input.
        self.watchdog.wait().await.ok();
    }
}
