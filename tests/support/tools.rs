//! The programs in the virtual environment that `scripts/install-tools` makes.

use std::path::Path;
use std::process::Command;

use super::process::Process;

/// A command for one of the environment's programs.
pub fn program(name: &str) -> Command {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/tools/venv/bin").join(name);
    assert!(path.exists(), "{} is missing; run scripts/install-tools", path.display());
    Command::new(path)
}

/// Runs Python source that may import the server's package, and returns what it prints.
pub fn python(source: &str, args: &[&str]) -> String {
    Process::spawn("python", program("python").arg("-c").arg(source).args(args)).wait().success().stdout
}
