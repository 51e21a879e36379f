//! What loading allocates, for whole files and for randomly damaged ones.

use super::*;
use crate::heap::asked_by;
use rand::{RngExt, SeedableRng, rngs::StdRng};

#[test]
fn elements_are_read_straight_into_their_tensors() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let state = StateDict::from_iter([("w", Tensor::zeros([2 << 20], DType::F32)?)]);
    for path in ["a.safetensors", "a.npz"].map(|name| folder.path().join(name)) {
        let (saved, asked) = asked_by(|| state.save(&path));
        assert!(saved.is_ok() && asked < 1 << 20, "{asked}");
        let (loaded, asked) = asked_by(|| StateDict::load(&path));
        // The elements take 8 MiB, and their alignment to a huge page 2 more.
        assert!(loaded? == state && asked < 11 << 20, "{asked}");
    }
    Ok(())
}

fn mutate(bytes: &mut Vec<u8>, random: &mut StdRng) {
    const EXTREMES: [&[u8]; 6] =
        [&[0xff; 8], &[0xff, 0xff, 0xff, 0x7f], &[0, 0, 0, 0x10], &[0; 4], b"999999999", b"J\xff\xff\xff\x7f"];
    let (at, other) = (random.random_range(0..bytes.len()), random.random_range(0..bytes.len()));
    let (extreme, len) = (EXTREMES[random.random_range(0..EXTREMES.len())], random.random_range(1..16));
    let up_to = |start: usize, len: usize| start..bytes.len().min(start + len);
    let (replaced, new) = match random.random_range(0..12) {
        0..3 => (up_to(at, 1), vec![bytes[at] ^ 1 << random.random_range(0..8)]),
        3..5 => (up_to(at, 1), vec![bytes[other]]),
        5..8 => (up_to(at, extreme.len()), extreme.into()),
        8 => (at..at, extreme.into()),
        9 => (up_to(at, len), bytes[up_to(other, len)].into()),
        10 => (up_to(at, len), vec![random.random()]),
        _ => (at..bytes.len(), vec![0]),
    };
    bytes.splice(replaced, new);
}

/// `WENGERT_TEST_MUTATIONS` sets the number of tries for each file.
#[test]
fn no_damage_causes_a_panic_or_a_large_allocation() -> Result<()> {
    let tries = std::env::var("WENGERT_TEST_MUTATIONS").map_or(300, |tries| tries.parse().unwrap());
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("mutant");
    fs::copy(fixture("dtypes.safetensors"), folder.path().join("a"))?;
    let mut originals = vec![("an index".into(), br#"{"weight_map": {"u8": "a", "f32": "./a"}}"#.to_vec())];
    for file in fs::read_dir(fixture(""))? {
        let file = file?.path();
        if file.is_file() && file.extension() != Some("py".as_ref()) {
            originals.push((file.display().to_string(), fs::read(file)?));
        }
    }
    let mut survivors = 0;
    for ((name, original), seed) in originals.iter().flat_map(|file| (0..tries).map(move |seed| (file, seed))) {
        let (mut bytes, mut random) = (original.clone(), StdRng::seed_from_u64(seed));
        (0..=seed % 3).for_each(|_| mutate(&mut bytes, &mut random));
        fs::write(&path, bytes)?;
        let Ok((loaded, asked)) = std::panic::catch_unwind(|| asked_by(|| StateDict::load(&path))) else {
            panic!("seed {seed} of {name} panics")
        };
        assert!(asked < 4 << 20, "seed {seed} of {name} asks for {asked} bytes");
        match loaded {
            Ok(state) => {
                survivors += 1;
                for (_, tensor) in state.iter().filter(|(_, tensor)| tensor.numel() < 1 << 16) {
                    assert_eq!(tensor.to_vec::<f64>()?.len(), tensor.numel());
                }
            }
            Err(error) => assert!(error.kind() == ErrorKind::Io && error.to_string().contains("mutant"), "{error}"),
        }
    }
    assert!(survivors > tries / 10, "too few mutants reach the end of a reader");
    Ok(())
}
