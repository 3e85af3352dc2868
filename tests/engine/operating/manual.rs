//! `instep completions` and `instep man`

use tempfile::TempDir;

use super::{assert_contains, read, run_in};

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let directory = TempDir::new().unwrap();

    for shell in ["bash", "zsh", "fish"] {
        assert_contains(
            &run_in(directory.path(), &["completions", shell]).success().stdout,
            &["doctor", "earlier"],
        );
    }
    run_in(directory.path(), &["man", "man1"]).success();

    assert_contains(&read(directory.path().join("man1/instep.1")), &[".TH instep 1", "doctor"]);
    assert_contains(&read(directory.path().join("man1/instep-diff.1")), &["earlier"]);
}
