//! Convolutions of floats, by each of their methods, against those of integers, which take none of them.

use super::*;

struct Geometry {
    input: Vec<usize>,
    weight: Vec<usize>,
    options: ConvOptions,
}

impl Case {
    /// Any rank, steps and groups. Large cases have lines and patches too long for one pass.
    fn geometry(&mut self) -> Geometry {
        let (rank, groups) = (self.rng.random_range(1..=3), self.choose(&[1, 1, 2, 3]));
        let mut each = |choices: &[usize]| -> Vec<usize> { (0..rank).map(|_| self.choose(choices)).collect() };
        let (mut kernel, stride, padding, dilation) =
            (each(&[1, 2, 3]), each(&[1, 1, 2, 3]), each(&[0, 1, 3]), each(&[1, 1, 2]));
        let mut sides = each(&[5, 6, 7]);
        let [mut inputs, outputs] = [[1, 2, 3, 7], [1, 3, 8, 19]].map(|choices| self.choose(&choices));
        match self.is_large.then(|| self.choose(&[0, 1])) {
            Some(0) => sides = [&vec![5; rank - 1][..], &[2_100 / 5usize.pow(rank as u32 - 1)]].concat(),
            Some(_) => (inputs, sides, kernel[0]) = (self.choose(&[100, 530]) / rank / rank, vec![5; rank], 3),
            None => {}
        }
        self.notes.push(format!("stride {stride:?}, padding {padding:?}, dilation {dilation:?}, {groups} groups"));
        Geometry {
            input: [&[self.choose(&[1, 2]), groups * inputs], &sides[..]].concat(),
            weight: [&[groups * outputs, inputs], &kernel[..]].concat(),
            options: ConvOptions::new().stride(stride).padding(padding).dilation(dilation).groups(groups),
        }
    }

    /// What Winograd's method takes.
    fn three_by_three(&mut self) -> Geometry {
        let ([inputs, outputs], padding) =
            ([(); 2].map(|()| self.choose(&[16, 19, 35])), [(); 2].map(|()| self.choose(&[0, 1, 2])));
        self.notes.push(format!("padding {padding:?}"));
        let [batch, height, width] = self.choose(&[[1, 17, 16], [3, 10, 11], [13, 6, 6], [1, 46, 49]]);
        Geometry {
            input: vec![batch, inputs, height, width],
            weight: vec![outputs, inputs, 3, 3],
            options: ConvOptions::new().padding(padding),
        }
    }

    /// The result and all three gradients, joined, in `dtype` and in integers.
    fn both_ways(&mut self, Geometry { input, weight, options }: Geometry, dtype: DType) -> Result<(Tensor, Tensor)> {
        let operands =
            [self.tensor(&input, dtype)?.0, self.tensor(&weight, dtype)?.0, self.tensor(&weight[..1], dtype)?.0];
        let all = |dtype| {
            let [x, weight, bias] = operands.each_ref().map(|operand| operand.to(dtype).unwrap().with_grad());
            let convolve = [Tensor::conv1d_with, Tensor::conv2d_with, Tensor::conv3d_with][input.len() - 3];
            let y = convolve(&x, &weight, options.clone().bias(&bias))?;
            let g = y.detach().remainder(5)?.sub(2)?;
            let gradients = grad_with([&y], [x, weight, bias], GradOptions::new().gradients([g]))?;
            Tensor::cat([&[y], &gradients[..]].concat().iter().map(|it| it.flatten(..)).collect::<Result<Vec<_>>>()?, 0)
        };
        Ok((all(dtype)?, all(DType::I64)?.detach().to(dtype)?))
    }
}

#[test]
fn any_geometry_gives_the_plain_sums() {
    for_each_case(250, 16, |case| {
        let (geometry, dtype) = (case.geometry(), case.choose(&[DType::F32, DType::F64]));
        case.both_ways(geometry, dtype)
    });
}

#[test]
fn winograd_gives_the_plain_sums() {
    for_each_case(12, 0, |case| {
        let geometry = case.three_by_three();
        case.both_ways(geometry, DType::F32)
    });
}

#[test]
fn an_infinite_pixel_spoils_only_its_windows_and_makes_no_nan() -> Result<()> {
    let x = Tensor::ones([1, 16, 20, 20], DType::F32)?;
    x.index(s![0, 3, 8, 9])?.fill_(f64::INFINITY)?;
    let weight = Tensor::ones([16, 16, 3, 3], DType::F32)?.with_grad();
    let y = x.conv2d(&weight)?;
    let expected = Tensor::full([1, 16, 18, 18], 144, DType::F32)?;
    expected.index(s![.., .., 6..9, 7..10])?.fill_(f64::INFINITY)?;
    assert_eq!(y, expected);
    let expected = Tensor::full([16, 16, 3, 3], 324, DType::F32)?;
    expected.select(1, 3)?.fill_(f64::INFINITY)?;
    assert_eq!(grad(&y.sum(..)?, [&weight])?[0], expected);
    Ok(())
}

/// Images and a weight of the sizes that Winograd's method takes.
fn winograd_operands() -> Result<[Tensor; 2]> {
    let normal = |shape: [usize; 4], seed| normal_leaf(shape, seed).detach().to(DType::F32);
    Ok([normal([2, 16, 16, 16], 0)?, normal([16, 16, 3, 3], 1)?])
}

fn padded(x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    x.conv2d_with(weight, ConvOptions::new().padding(1))
}

#[test]
fn a_masked_convolution_is_causal_in_both_directions() -> Result<()> {
    let [x, weight] = winograd_operands()?;
    let weight = weight.mul(Tensor::new([[1f32, 1.0, 1.0], [1.0, 0.0, 0.0], [0.0, 0.0, 0.0]]))?;
    let transposed = |x: &Tensor| x.conv_transpose2d_with(&weight, ConvTransposeOptions::new().padding(1));
    for at in [7, 8] {
        let changed = x.index_put(s![.., .., at, at], 1e6)?;
        let earlier = |y: Tensor| y.flatten(2..)?.narrow(2, 0, 17 * at + 1);
        assert_eq!(earlier(padded(&changed, &weight)?)?, earlier(padded(&x, &weight)?)?);
        let later = |y: Tensor| y.flatten(2..)?.index(s![.., .., 17 * at..]);
        assert_eq!(later(transposed(&changed)?)?, later(transposed(&x)?)?);
    }
    Ok(())
}

#[test]
fn operands_that_are_not_negative_give_no_negative_result_or_gradient() -> Result<()> {
    let [x, weight] = winograd_operands()?.map(|operand| operand.mul(9).unwrap().exp().unwrap().with_grad());
    let y = padded(&x, &weight)?;
    let gradients = grad_with([&y], [x.clone(), weight], GradOptions::new().gradients([x.detach().flip(2)?]))?;
    for result in [&y, &gradients[0], &gradients[1]] {
        assert!(result.min(..)?.item::<f32>()? > 0.0);
    }
    Ok(())
}

#[test]
fn a_weight_that_is_not_finite_reaches_only_the_results_that_it_is_a_term_of() -> Result<()> {
    for (channels, groups, dtype) in [(16, 1, DType::F32), (3, 1, DType::F64), (8, 8, DType::F32), (4, 1, DType::BF16)]
    {
        let x = Tensor::ones([2, channels, 16, 16], dtype)?.with_grad();
        let weight = Tensor::ones([channels, channels / groups, 3, 3], dtype)?;
        weight.index_put_(s![0, 0, 0, 0], f64::INFINITY)?;
        let y = x.conv2d_with(&weight, ConvOptions::new().padding(1).groups(groups))?;
        let gradient = grad(&y.sum(..)?, [&x])?.remove(0);
        for (result, reached) in [(y, s![.., 0, 1.., 1..]), (gradient, s![.., 0, ..15, ..15])] {
            let expected = Tensor::zeros(x.shape(), DType::Bool)?.index_put(reached, true)?;
            assert_eq!((result.isinf()?, result.isnan()?.any(..)?.item()?), (expected, false));
        }
    }
    Ok(())
}
