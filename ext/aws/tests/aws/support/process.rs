//! Gives a test a process of its own, with none of the developer's AWS settings or proxies.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, process, thread};

const MARKER: &str = "TELEKINESIS_ISOLATED_TEST";
const DEADLINE: Duration = Duration::from_secs(180);

/// Runs the calling test again in a child with an empty home directory, and there runs the body.
pub fn isolated(body: impl Future<Output = ()>) {
    if env::var_os(MARKER).is_some() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let outcome = runtime.block_on(async { tokio::time::timeout(DEADLINE, body).await });
        return outcome.expect("the test is stuck");
    }
    let test = thread::current().name().unwrap().to_owned();
    let home = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!(
        "{}-{}",
        process::id(),
        test.replace(':', "-")
    ));
    fs::create_dir_all(&home).unwrap();
    let child = Command::new(env::current_exe().unwrap())
        .args([&test, "--exact", "--nocapture", "--include-ignored"])
        .env_clear()
        .envs(env::var_os("PATH").map(|path| ("PATH", path)))
        .envs([(MARKER, "1"), ("AWS_EC2_METADATA_DISABLED", "true")])
        .env("HOME", &home)
        .output()
        .unwrap();
    fs::remove_dir_all(home).unwrap();
    eprint!("{}", String::from_utf8_lossy(&child.stderr));
    assert!(child.status.success(), "it failed in its own process");
    assert!(String::from_utf8_lossy(&child.stdout).contains(" 1 passed"), "it did not run");
}

/// Only inside [`isolated`], and before the first request.
#[allow(unsafe_code)]
pub fn set_env(name: &str, value: impl AsRef<OsStr>) {
    assert!(env::var_os(MARKER).is_some());
    // SAFETY: this process runs one test, and has no other thread at work.
    unsafe { env::set_var(name, value) }
}

pub fn in_home(path: &str) -> PathBuf {
    assert!(env::var_os(MARKER).is_some());
    env::home_dir().unwrap().join(path)
}

pub fn write_file(path_in_home: &str, text: &str) {
    let path = in_home(path_in_home);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}
