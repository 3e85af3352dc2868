//! The `instep` program.

// glibc's allocator keeps what loading a large store frees, which is a third of the peak.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    instep::cli::main()
}
