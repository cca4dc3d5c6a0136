#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    memoryd_fuzz::filters(input);
});
