//! `.npy` and `.npz`.

use super::*;

fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n");
    [&b"\x93NUMPY\x02\0"[..], &(header.len() as u32).to_le_bytes(), header.as_bytes(), data].concat()
}

#[test]
fn every_dtype_is_read_in_either_order_of_bytes_and_dims() -> Result<()> {
    for file in ["dtypes.npz", "swapped-fortran.npz"] {
        assert_eq!(StateDict::load(fixture(file))?, samples(Some(DType::BF16))?);
    }
    assert_eq!(io::load_tensor(fixture("matrix.npy"))?, sample(DType::F32)?);
    Ok(())
}

#[test]
fn we_write_the_bytes_that_numpy_does() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, stored) = (folder.path().join("a.npy"), fs::read(fixture("dtypes.npz"))?);
    for (name, tensor) in samples(Some(DType::BF16))? {
        io::save_tensor(&tensor, &path)?;
        let ours = fs::read(&path)?;
        assert!(ours.len() > 128 && stored.windows(ours.len()).any(|theirs| theirs == ours), "{name}");
    }
    Ok(())
}

#[test]
fn headers_of_other_writers_are_read() -> Result<()> {
    for (descr, shape) in [("'|u1'", "(2L, 1L)"), ("\"u1\"", "( 2 , 1 , )"), ("'<u1'", "(2,1)")] {
        assert_eq!(with_file(npy(descr, shape, &[7, 8]), io::load_tensor)?, Tensor::new([[7u8], [8]]));
    }
    Ok(())
}

#[test]
fn what_is_not_numbers_is_passed_over_in_an_archive_and_refused_alone() {
    assert!(StateDict::load(fixture("labels.npz")).unwrap().keys().eq(["ids"]));
    assert_unreadable(npy("'<U1'", "()", &[0; 4]), &["text", "<U1"]);
    assert_unreadable(npy("'|O'", "(1,)", b"\x80\x02N."), &["Python objects"]);
    assert_unreadable(npy("[('x', '<f4'), ('y', '<f4')]", "()", &[0; 8]), &["structured"]);
}

#[test]
fn a_header_is_held_to_the_file() {
    assert_unreadable(npy("'<f8'", "(1000000000000,)", &[0; 8]), &["8000000000000 bytes", "cut short"]);
    assert_unreadable(npy("'|u1'", "(1,)", &[0; 3]), &["2 stray bytes"]);
    assert_unreadable(npy("'<f8'", "(-1,)", &[]), &["header is damaged", "-1"]);
    assert_unreadable(npy(&"(".repeat(9000), "()", &[]), &["header is damaged"]);
    assert_unreadable(b"\x93NUMPY\x02\0\xff\xff\xff\xff", &["4294967295", "limit"]);
}

#[test]
fn an_archive_is_held_to_the_file() -> Result<()> {
    let (packed, unpacked) = (20, 24);
    let claiming = |file: &str, fields: &[usize]| {
        let mut bytes = fs::read(fixture(file)).unwrap();
        let record = position(&bytes, b"PK\x01\x02");
        fields.iter().for_each(|field| bytes[record + field..][..4].copy_from_slice(&1_000_000_000u32.to_le_bytes()));
        bytes
    };
    assert_unreadable(claiming("swapped-fortran.npz", &[unpacked]), &["bool.npy", "1000000000 bytes", "1032 times"]);
    assert_unreadable(claiming("dtypes.npz", &[unpacked]), &["1000000000 bytes"]);
    assert_unreadable(claiming("dtypes.npz", &[packed, unpacked]), &["zip archive"]);

    let mut bytes = fs::read(fixture("dtypes.npz"))?;
    assert_unreadable(&bytes[..bytes.len() - 30], &["cut short"]);
    let element = position(&bytes, &[0, 1, 2, 3, 4, 5]);
    bytes[element] = 9;
    assert_unreadable(bytes, &["u8.npy", "checksum"]);
    Ok(())
}

#[test]
fn what_compresses_best_is_within_the_limit() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, state) =
        (folder.path().join("a.npz"), StateDict::from_iter([("a", Tensor::zeros([1 << 20], DType::F32)?)]));
    state.save_with(&path, io::SaveOptions::new().compress(true))?;
    assert!(fs::metadata(&path)?.len() < (4 << 20) / 500);
    assert_eq!(StateDict::load(&path)?, state);
    Ok(())
}
