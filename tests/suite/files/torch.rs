//! Files that `torch.save` wrote.

use super::*;

#[test]
fn every_dtype_is_read() -> Result<()> {
    assert_eq!(StateDict::load(fixture("dtypes.pt"))?, samples(None)?);
    assert_eq!(io::load_tensor(fixture("matrix.pt"))?, sample(DType::F32)?);
    Ok(())
}

#[test]
fn views_keep_their_strides_and_share_their_storage() -> Result<()> {
    let (base, conjugate) = (Tensor::arange(0..12, DType::F32)?.reshape([3, 4])?, sample(DType::ComplexF32)?.conj()?);
    let expected = StateDict::from_iter([
        ("base", base.clone()),
        ("tied", base.clone()),
        ("transposed", base.t()?),
        ("corner", Tensor::new([[5.0f32, 7.0], [9.0, 11.0]])),
        ("expanded", Tensor::new([[0.0f32, 0.0], [4.0, 4.0], [8.0, 8.0]])),
        ("element", Tensor::new(9.0f32)),
        ("empty", Tensor::zeros([0, 4], DType::F32)?),
        ("negative", conjugate.imag()?),
        ("conjugate", conjugate),
    ]);
    for file in ["views.pt", "views-legacy.pt"] {
        let state = StateDict::load(fixture(file))?;
        assert_eq!(state, expected);
        let corner = state.get("corner").unwrap();
        assert_eq!((corner.strides(), corner.storage_offset()), (&[4, 2][..], 5));
        state.get("tied").unwrap().neg_()?;
        assert_values(corner, [[-5, -7], [-9, -11]]);
    }
    Ok(())
}

#[test]
fn a_checkpoint_is_flattened_to_its_tensors() -> Result<()> {
    let (ones, zeros) = (Tensor::new([1.0f32; 2]), Tensor::new([0.0f32; 2]));
    let expected = StateDict::from_iter([
        ("model.weight", ones.clone()),
        ("model.bias", zeros.clone()),
        ("model.running_mean", zeros),
        ("model.running_var", ones),
        ("model.num_batches_tracked", Tensor::new(0i64)),
        ("optimizer.state.0.step", Tensor::new(3.0f32)),
        ("history.0", Tensor::new(1.5f32)),
        ("history.2.0", Tensor::new([2.5f32])),
        ("größe", Tensor::new([7u16])),
    ]);
    for file in ["checkpoint.pt", "checkpoint-protocol-5.pt", "checkpoint-legacy.pt"] {
        let state = StateDict::load(fixture(file))?;
        assert_eq!(state, expected);
        assert!(state.keys().eq(expected.keys()) && state.iter().all(|(_, tensor)| !tensor.requires_grad()));
    }
    Ok(())
}

#[test]
fn objects_give_their_tensors_and_a_module_its_state_dict() -> Result<()> {
    assert!(StateDict::load(fixture("module.pt"))?.keys().eq(["weight", "bias"]));
    let matrix = sample(DType::F32)?;
    let mut expected = StateDict::from_iter(
        ["args.mean", "array", "swapped", "lists.a.0", "queue.0", "keys.#1"].map(|name| (name, matrix.clone())),
    );
    expected.insert("empty", Tensor::zeros(0, DType::F64)?);
    expected.insert("no_labels", Tensor::zeros(0, DType::I64)?);
    for name in ["0.weight", "1.weight"] {
        expected.insert(format!("model.{name}"), matrix.clone());
    }
    expected.insert("model.saved", matrix);
    for file in ["objects.pt", "objects-legacy.pt", "objects-protocol-5.pt"] {
        let state = StateDict::load(fixture(file))?;
        assert_eq!(state.len(), expected.len(), "{file}: {:?}", Vec::from_iter(state.keys()));
        expected.iter().for_each(|(name, tensor)| assert_eq!(state.get(name), Some(tensor), "{file}: {name}"));
    }
    Ok(())
}

#[test]
fn every_8_bit_float_has_the_value_that_pytorch_gives_it() -> Result<()> {
    for (file, count) in [("float8.pt", 5), ("float8.safetensors", 2)] {
        let state = StateDict::load(fixture(file))?;
        let formats = Vec::from_iter(state.keys().filter(|name| !name.ends_with(".bf16")));
        assert_eq!(formats.len(), count);
        for format in formats {
            let [found, expected] = [format.to_owned(), format!("{format}.bf16")].map(|name| state.get(&name).unwrap());
            assert_eq!((found.dtype(), found.isnan()?), (DType::BF16, expected.isnan()?), "{format}");
            assert_eq!(found.nan_to_num()?, expected.nan_to_num()?, "{format}");
        }
    }
    Ok(())
}

#[test]
fn damage_is_found() -> Result<()> {
    let mut bytes = fs::read(fixture("dtypes.pt"))?;
    assert_unreadable(&bytes[..bytes.len() / 2], &["cut short"]);
    let element = position(&bytes, &[0, 1, 2, 3, 4, 5]);
    bytes[element] = 9;
    assert_unreadable(bytes, &["checksum"]);
    let legacy = fs::read(fixture("views-legacy.pt"))?;
    assert_unreadable(&legacy[..legacy.len() - 1], &["cut short", "storage"]);
    assert_unreadable(&legacy[..150], &["cut short"]);
    Ok(())
}
