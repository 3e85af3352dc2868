//! The `instep` program.

fn main() -> std::process::ExitCode {
    instep::cli::main()
}
