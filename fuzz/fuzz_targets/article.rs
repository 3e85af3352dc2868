//! An article's bytes.

#![no_main]

use bytes::Bytes;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|raw: &[u8]| instep_fuzz::judge(Bytes::copy_from_slice(raw)));
