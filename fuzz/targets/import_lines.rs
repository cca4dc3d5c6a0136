#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| _ = memoryd_fuzz::import_lines(input));
