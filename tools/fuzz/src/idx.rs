//! The format of MNIST.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    fuzz::as_file(bytes, |path| wengert::data::read_idx(path)).iter().for_each(fuzz::touch);
});
