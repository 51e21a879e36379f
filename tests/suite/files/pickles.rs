//! Pickles that PyTorch does not write: those of Python 2, and those made to do harm.

use super::*;

/// A file in the legacy format around the instructions of `body`, with one storage that holds 1 and 2 as bytes.
fn file(body: &[&[u8]]) -> Vec<u8> {
    let mark = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";
    [&mark[..], b"M\xe9\x03.}.", &body.concat(), b".]U\x010a.", &2u64.to_le_bytes(), &[1, 2]].concat()
}

/// A tensor with one dim over that storage, which claims to have `len` elements.
fn view(len: i64, offset: i64, size: i64, stride: i64) -> Vec<u8> {
    let storage = format!("(U\x07storagectorch\nByteStorage\nU\x010U\x03cpuI{len}\nNtQ");
    format!("ctorch._utils\n_rebuild_tensor\n({storage}I{offset}\n(I{size}\nt(I{stride}\nttR").into()
}

fn tensor() -> Vec<u8> {
    view(2, 0, 2, 1)
}

#[test]
fn an_ordered_dict_of_python_2_is_read() -> Result<()> {
    let bytes = file(&[b"ccollections\nOrderedDict\n]](U\x01w", &tensor(), b"ea\x85R"]);
    assert_eq!(with_file(bytes, StateDict::load)?, StateDict::from_iter([("w", Tensor::new([1u8, 2]))]));
    Ok(())
}

#[test]
fn a_call_is_only_data_and_a_tensor_that_is_not_dense_is_refused() -> Result<()> {
    let call = file(&[b"cexample\nfunction\nU\x04text", &tensor(), b"\x86R"]);
    assert_eq!(with_file(call, StateDict::load)?, StateDict::from_iter([("1", Tensor::new([1u8, 2]))]));
    let instance = file(&[b"(iargparse\nNamespace\n}U\x01w", &tensor(), b"sb"]);
    assert!(with_file(instance, StateDict::load)?.keys().eq(["w"]));
    let mirrored = file(&[b"cexample\nEasyDict\n)RU\x01w", &tensor(), b"q\0s}U\x01wh\0sb"]);
    assert!(with_file(mirrored, StateDict::load)?.keys().eq(["w"]));
    assert_unreadable(file(&[b"ctorch._utils\n_rebuild_sparse_tensor\n"]), &["sparse_tensor", "`to_dense()`"]);
    assert_unreadable(file(&[b"ctorch.storage\n_load_from_bytes\n"]), &["_load_from_bytes"]);
    assert_unreadable(file(&[b"\x82\x01"]), &["instruction 0x82"]);
    Ok(())
}

#[test]
fn a_view_is_held_to_its_storage_and_a_storage_to_the_file() {
    assert_unreadable(file(&[&view(2, 1, 2, 1)]), &["reaches past the 2 elements"]);
    assert_unreadable(file(&[&view(2, 0, 3, i64::MAX)]), &["reaches outside"]);
    assert_unreadable(file(&[&view(2, 1, 2, -1)]), &["negative"]);
    assert_unreadable(file(&[&view(1 << 40, 0, 2, 1)]), &["cut short"]);
}

#[test]
fn strides_of_zero_expand_only_so_far() -> Result<()> {
    assert_eq!(with_file(file(&[&view(2, 1, 1 << 20, 0)]), io::load_tensor)?.sum(..)?.item::<i64>()?, 2 << 20);
    assert_unreadable(file(&[&view(2, 0, 1 << 40, 0)]), &["expand to 1099511627776 bytes", "limit"]);
    assert_unreadable(file(&[b"(", &view(2, 0, 1 << 27, 0), b"q\0h\0h\0t"]), &["`2`", "limit"]);
    Ok(())
}

#[test]
fn nesting_and_repetition_are_bounded() {
    assert_unreadable(file(&[&tensor(), &[0x85; 200_000]]), &["100 deep"]);
    assert!(with_file(file(&[b"]q\0h\0a", &tensor(), b"a"]), StateDict::load).unwrap().keys().eq(["1"]));
    // Each tuple holds the one before it twice, so there are 2⁶⁰ leaves.
    let doubling = b"q\0h\0\x86".repeat(60);
    assert!(with_file(file(&[&tensor(), b"0N", &doubling]), StateDict::load).unwrap().is_empty());
    assert_unreadable(file(&[&tensor(), &doubling]), &["cannot be unfolded"]);

    let long_key = [&b"}X\0\0\x01\0"[..], &[b'k'; 1 << 16]].concat();
    assert_unreadable(file(&[&long_key, b"(", &tensor(), b"q\0", &b"h\0".repeat(10_000), b"ts"]), &["unfolded"]);

    let pairs = [&b"ccollections\nOrderedDict\nq\0(NN\x86q\x01"[..], &b"h\x01".repeat(10_000), b"t\x85q\x02"].concat();
    assert_unreadable(file(&[&pairs, &b"h\0h\x02R".repeat(10_000)]), &["instructions", "limit"]);
}

#[test]
fn lengths_and_indices_reserve_nothing() -> Result<()> {
    assert_unreadable(file(&[b"\x8e", &u64::MAX.to_le_bytes()]), &["cut short"]);
    assert_eq!(with_file(file(&[&tensor(), b"r\xff\xff\xff\xff"]), io::load_tensor)?, Tensor::new([1u8, 2]));
    Ok(())
}

#[test]
fn no_tensor_is_lost_for_want_of_a_name() {
    let twice = file(&[b"}(U\x03a.1", &tensor(), b"U\x01a}K\x01", &tensor(), b"su"]);
    assert_unreadable(twice, &["two tensors", "`a.1`"]);
    assert!(with_file(file(&[b"}U\x01a})", &tensor(), b"ss"]), StateDict::load).unwrap().keys().eq(["a.#0"]));
}
