//! `nn::Linear`.

use wengert::ErrorKind;
use wengert::approx::{assert_abs_diff_eq, assert_relative_eq};
use wengert::prelude::*;

#[test]
fn parameters_start_uniform_within_one_over_the_root_of_the_inputs() -> Result<()> {
    wengert::manual_seed(0);
    let (layer, bound) = (nn::Linear::new(16, 4000)?, 0.25);
    assert_eq!((layer.weight().shape(), layer.bias().unwrap().shape()), (&[4000, 16][..], &[4000][..]));
    for parameter in layer.parameters() {
        assert!(parameter.dtype() == DType::F32 && parameter.requires_grad() && parameter.is_leaf());
        assert!((0.99 * bound..=bound).contains(&parameter.abs()?.max(..)?.item::<f64>()?));
        assert_abs_diff_eq!(parameter.mean(..)?.item::<f64>()?, 0.0, epsilon = 0.01);
        assert_relative_eq!(parameter.square()?.mean(..)?.item::<f64>()?, bound * bound / 3.0, max_relative = 0.05);
    }
    Ok(())
}

#[test]
fn a_seed_decides_the_parameters() -> Result<()> {
    let seeded = |seed| {
        wengert::manual_seed(seed);
        nn::Linear::new(3, 2).map(|layer| layer.parameters())
    };
    assert_eq!(seeded(1)?, seeded(1)?);
    assert_ne!(seeded(1)?, seeded(2)?);
    Ok(())
}

#[test]
fn forward_maps_the_last_dim() -> Result<()> {
    let layer = nn::Linear::new(2, 3)?;
    no_grad(|| layer.weight().copy_(Tensor::new([[1, 0], [0, 1], [2, 3]])))?;
    no_grad(|| layer.clone().bias().unwrap().fill_(10))?;
    assert_eq!(layer.forward(&Tensor::new([1.0f32, 2.0]))?, Tensor::new([11.0f32, 12.0, 18.0]));
    assert_eq!(layer.forward(&Tensor::new([[[1.0f32, 2.0]]]))?, Tensor::new([[[11.0f32, 12.0, 18.0]]]));
    assert_eq!(layer.forward(&Tensor::new([1.0f32; 3])).unwrap_err().kind(), ErrorKind::Shape);
    Ok(())
}

#[test]
fn options_choose_the_bias_and_the_dtype() -> Result<()> {
    for dtype in [DType::F16, DType::BF16, DType::F64, DType::ComplexF32] {
        let layer = nn::Linear::new_with(2, 3, nn::LinearOptions::new().bias(false).dtype(dtype))?;
        assert_eq!(layer.named_parameters(), [("weight".to_owned(), layer.weight().clone())]);
        assert_eq!(layer.forward(&Tensor::zeros([2], dtype)?)?, Tensor::zeros([3], dtype)?);
    }
    let integers = nn::Linear::new_with(2, 3, nn::LinearOptions::new().dtype(DType::I64));
    assert_eq!(integers.unwrap_err().kind(), ErrorKind::DType);
    Ok(())
}

#[test]
fn sizes_may_be_zero_but_not_huge() -> Result<()> {
    assert_eq!(nn::Linear::new(0, 2)?.forward(&Tensor::zeros([3, 0], DType::F32)?)?, Tensor::new([[0.0f32; 2]; 3]));
    assert_eq!(nn::Linear::new(2, 0)?.forward(&Tensor::zeros([3, 2], DType::F32)?)?.shape(), [3, 0]);
    assert!(nn::Linear::new(usize::MAX, 2).unwrap_err().to_string().starts_with("Linear: "));
    Ok(())
}
