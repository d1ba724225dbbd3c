//! The servers that `script/setup emulators` installs.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

const HOME: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test/emulators");

pub struct Emulator {
    pub url: String,
    /// It exits when its standard input closes.
    _process: Child,
}

impl Emulator {
    pub async fn start(name: &str) -> Self {
        let missing = format!("{name} did not start; `script/setup emulators` installs it");
        let mut node = Command::new("node");
        node.args(["serve.js", name]).current_dir(HOME);
        let mut process =
            node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect(&missing);
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        loop {
            let line = lines.next_line().await.unwrap().expect(&missing);
            if let Some(port) = line.strip_prefix("port ") {
                tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
                return Self { url: format!("http://127.0.0.1:{port}"), _process: process };
            }
        }
    }
}
