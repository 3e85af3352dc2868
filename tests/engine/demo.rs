//! `instep demo`

use std::process::Command;

use tempfile::TempDir;

use crate::support::Process;

#[test]
fn three_embedded_stores_converge_and_the_demo_exits() {
    let directory = TempDir::new().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_instep"));
    command.args(["demo", "--exit"]).current_dir(&directory).env("TMPDIR", directory.path());
    let said = Process::spawn("instep", &mut command).wait().success().stdout;
    for text in ["All three agree", "3600 items", "found", "fetched", "offered", "refused", "stale"] {
        assert!(said.contains(text), "no {text:?} in:\n{said}");
    }
    assert_eq!(said.matches("metrics at http://127.0.0.1:").count(), 3);
    assert_eq!(directory.path().read_dir().unwrap().count(), 0, "it leaves nothing behind");
}
