//! Running engines under a memory cap that the kernel enforces.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

/// Names the control group below which each engine gets one of its own. `scripts/test-memory` sets it.
pub const CGROUP_VARIABLE: &str = "INSTEP_TEST_CGROUP";
const CAP_BYTES: &str = "384000000";

/// A command for `program`, which runs under the cap if a control group is named.
pub fn capped(program: &OsStr) -> Command {
    let Some(parent) = env::var_os(CGROUP_VARIABLE) else { return Command::new(program) };
    let group = PathBuf::from(parent).join(format!("{:x}", rand::random::<u64>()));
    fs::create_dir(&group).expect("create a control group");
    let limit = ["memory.max", "memory.limit_in_bytes"].map(|name| group.join(name));
    let limit = limit.iter().find(|file| file.exists()).expect("the memory controller is enabled");
    fs::write(limit, CAP_BYTES).expect("set the cap");
    let mut command = Command::new("sh");
    command.args(["-c", r#"echo $$ >"$0/cgroup.procs" && exec "$@""#]).arg(group).arg(program);
    command
}
