//! See `framefold_fuzz::binary`.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| framefold_fuzz::binary(data));
