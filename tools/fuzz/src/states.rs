//! safetensors and its index of shards, NumPy's formats and PyTorch's. The seeds decide which of them is explored.

#![no_main]

use wengert::prelude::*;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    fuzz::as_file(bytes, |path| match StateDict::load(path) {
        Ok(state) => state.iter().for_each(|(_, tensor)| fuzz::touch(tensor)),
        Err(_) => wengert::io::load_tensor(path).iter().for_each(fuzz::touch),
    });
});
