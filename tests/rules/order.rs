//! The order of a changing group's articles.

use instep::rules::order::Role::*;
use instep::rules::order::*;

#[test]
fn an_update_waits_for_earlier_posts_and_later_posts_wait_for_it() {
    let waiting = [(Post, 9), (Post, 2), (KeyUpdate, 0), (Post, 1), (Post, 20), (Manifest, 0)];
    assert_eq!(turns(&waiting), [9, 2, 9, 9, 20, 20].map(Some));
}

#[test]
fn an_old_manifest_goes_only_for_the_sake_of_what_follows_it() {
    let waiting = [(OldManifest, 0), (OldManifest, 0), (Post, 0), (OldManifest, 0), (Manifest, 0)];
    assert_eq!(turns(&waiting), [None, Some(0), Some(0), None, Some(0)]);
}
