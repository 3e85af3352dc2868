//! The `instep` program.

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// jemalloc reads its settings from this symbol. The store's pages are allocated and freed on changing threads, so
/// with an arena for each, the process holds up to three times what it uses.
#[expect(unsafe_code, reason = "naming a symbol counts as unsafe")]
#[unsafe(export_name = "_rjem_malloc_conf")]
static ALLOCATOR_SETTINGS: &[u8; 74] =
    b"narenas:1,dirty_decay_ms:200,lg_extent_max_active_fit:32,muzzy_decay_ms:0\0";

fn main() -> std::process::ExitCode {
    instep::cli::main()
}
