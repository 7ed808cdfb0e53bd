//! See `framefold_fuzz::text`.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| framefold_fuzz::text(data));
