//! `instep key`

use std::process::ExitCode;

use super::{ConfigFile, print};
use crate::config::engine_key;

pub(super) fn run(file: &ConfigFile) -> anyhow::Result<ExitCode> {
    print(engine_key(&file.load()?.data_dir)?.public());
    Ok(ExitCode::SUCCESS)
}
