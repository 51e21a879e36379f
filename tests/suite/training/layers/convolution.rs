//! Convolutions and their transposes.

use super::{assert_as_pytorch, assert_uniform, names, wave, waved};
use crate::support::{assert_close, assert_refused};
use wengert::ErrorKind;
use wengert::prelude::*;

#[test]
fn each_padding_mode_agrees_with_pytorch() -> Result<()> {
    let x = wave([2, 2, 4, 5], 50);
    for (mode, expected) in [
        (PadMode::Constant, [-3.012214181, -1.235348709]),
        (PadMode::Reflect, [-1.656982145, -1.390519858]),
        (PadMode::Replicate, [-2.290206113, -1.850541872]),
        (PadMode::Circular, [-3.391025487, -1.353024455]),
    ] {
        let options = || nn::Conv2dOptions::new().padding_mode(mode);
        let same =
            waved(nn::Conv2d::new_with(2, 4, [2, 3], options().padding(Padding::Same).dilation([1, 2]).groups(2)));
        let strided = waved(nn::Conv2d::new_with(2, 3, 3, options().stride(2).padding([1, 2])));
        assert_as_pytorch([same.forward(&x)?, strided.forward(&x)?], expected);
        assert_close(&same.forward(&x.select(0, 1)?)?, &same.forward(&x)?.select(0, 1)?, 1e-12);
    }
    Ok(())
}

#[test]
fn a_transpose_agrees_with_pytorch_and_can_be_asked_for_a_size() -> Result<()> {
    let options = || nn::ConvTranspose2dOptions::new().stride([2, 3]).padding([0, 1]).dilation([2, 1]).groups(2);
    let x = wave([2, 2, 4, 5], 50);
    let y = waved(nn::ConvTranspose2d::new_with(2, 4, [2, 3], options().output_padding([1, 2]))).forward(&x)?;
    assert_as_pytorch([y.clone()], [-1.045832276]);

    let unpadded = waved(nn::ConvTranspose2d::new_with(2, 4, [2, 3], options()));
    assert_eq!(unpadded.forward_to_size(&x, y.shape())?, y);
    assert_eq!(unpadded.forward_to_size(&x, [10, 15])?, y);
    assert_refused(unpadded.forward_to_size(&x, [10, 16]), ErrorKind::Shape, &["ConvTranspose2d", "13 to 15", "16"]);
    assert_refused(unpadded.forward_to_size(&x, [10]), ErrorKind::Shape, &["2 spatial dims"]);
    Ok(())
}

#[test]
fn parameters_have_pytorchs_shapes_and_bounds() -> Result<()> {
    wengert::manual_seed(0);
    let (grouped, transposed) = (nn::ConvOptions::new().groups(2), nn::ConvTransposeOptions::new().groups(2));
    for (parameters, shape, fan) in [
        (nn::Conv1d::new_with(6, 400, 3, grouped)?.parameters(), &[400, 3, 3][..], 9.0),
        (nn::Conv2d::new(2, 400, [3, 2])?.parameters(), &[400, 2, 3, 2], 12.0),
        (nn::Conv3d::new(1, 400, 2)?.parameters(), &[400, 1, 2, 2, 2], 8.0),
        (nn::ConvTranspose1d::new_with(4, 400, 3, transposed)?.parameters(), &[4, 200, 3], 600.0),
        (nn::ConvTranspose3d::new(1, 400, 2)?.parameters(), &[1, 400, 2, 2, 2], 3200.0),
    ] {
        assert_eq!((parameters[0].shape(), parameters[1].shape()), (shape, &[400][..]));
        parameters.iter().for_each(|parameter| assert_uniform(parameter, f64::sqrt(fan).recip()));
    }
    assert_eq!(names(&nn::Conv1d::new(1, 1, 1)?), "weight bias");
    assert_eq!(names(&nn::Conv1d::new_with(1, 1, 1, nn::Conv1dOptions::new().bias(false))?), "weight");
    Ok(())
}

#[test]
fn a_layer_is_built_from_given_tensors() -> Result<()> {
    let (weight, bias) = (Tensor::new([[[-1.0, 1.0]]]), Tensor::new([10.0]).with_grad());
    let conv = nn::Conv1d::from_tensors_with(&weight, Some(&bias), nn::Conv1dOptions::new().stride(2))?;
    assert_eq!(conv.forward(&Tensor::new([[1.0, 2.0, 4.0, 8.0]]))?, Tensor::new([[11.0, 14.0]]));
    assert!(conv.weight().is(&weight) && conv.bias().unwrap().is(&bias));
    assert_refused(nn::Conv2d::from_tensors(&weight, None), ErrorKind::Shape, &["Conv2d", "4 dims"]);
    let long = Tensor::new([1.0, 2.0]);
    assert_refused(nn::ConvTranspose1d::from_tensors(&weight, Some(&long)), ErrorKind::Shape, &["bias", "[1]"]);
    Ok(())
}

#[test]
fn bad_options_are_refused_when_the_layer_is_made() {
    let (make, options) = (|options| nn::Conv2d::new_with(4, 6, 3, options), nn::Conv2dOptions::new);
    assert_refused(make(options().groups(4)), ErrorKind::Shape, &["Conv2d", "4 groups"]);
    assert_refused(make(options().groups(0)), ErrorKind::Shape, &["0 groups"]);
    assert_refused(make(options().stride(0)), ErrorKind::Value, &["stride"]);
    assert_refused(make(options().padding(-1)), ErrorKind::Value, &["padding"]);
    assert_refused(make(options().dilation([1, 1, 1])), ErrorKind::Shape, &["dilation"]);
    assert_refused(make(options().stride(2).padding(Padding::Same)), ErrorKind::Value, &["stride of 1"]);
    assert_refused(nn::Conv2d::new(1, 1, 0), ErrorKind::Value, &["kernel"]);
    assert!(nn::Conv3d::new(1, 1, usize::MAX).is_err());
}
