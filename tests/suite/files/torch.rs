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
fn a_whole_module_is_refused_by_its_class() {
    let words = ["module.pt", "torch.nn.modules.linear.Linear", "state_dict()"];
    assert_refused(StateDict::load(fixture("module.pt")), ErrorKind::Io, &words);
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
