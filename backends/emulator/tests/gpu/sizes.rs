//! Sizes and layouts on both sides of each choice that the launch code makes.

use crate::support::{Layout, all_dtypes, assert_close, assert_values};
use crate::{assert_agrees, gpu, normal};
use wengert::prelude::*;

#[test]
fn elementwise_ops_in_packs_and_outside_them() -> Result<()> {
    let device = gpu();
    for dtype in [DType::F32, DType::BF16, DType::ComplexF64, DType::I8] {
        let [long, matrix, row, column] = [&[5003][..], &[70, 64], &[64], &[70, 1]]
            .map(|shape| normal(shape).mul(4).and_then(|x| x.round()?.to(dtype)).unwrap());
        assert_agrees(device, &[&long], 0.0, |x| x[0].add(&x[0])?.add_(1));
        assert_agrees(device, &[&long], 0.0, |x| x[0].index(s![1..])?.sub(x[0].index(s![..-1])?));
        assert_agrees(device, &[&long], 0.0, |x| x[0].eq(3));
        assert_agrees(device, &[&matrix, &row, &column], 1e-2, |x| x[0].add(&x[1])?.sub(&x[2]));
        assert_agrees(device, &[&matrix], 1e-2, |x| x[0].index(s![.., ..63])?.add(x[0].index(s![.., 1..])?));
    }
    Ok(())
}

#[test]
fn casts_between_all_dtypes() -> Result<()> {
    let (device, values) =
        (gpu(), Tensor::new([0.0, -0.0, 1.0, -1.5, 2.5, 255.9, 65520.0, 3e9, -1e19, 1e30, f64::NAN]));
    for from in all_dtypes() {
        let x = values.to(from)?;
        for to in all_dtypes() {
            let bits = |x: Tensor| Ok::<_, Error>(format!("{:?}", x.to(to)?.to(Device::Cpu)?));
            assert_eq!(bits(x.to(device)?)?, bits(x.clone())?, "from {from}");
        }
    }
    Ok(())
}

#[test]
fn many_dims_take_the_kernels_that_count_in_64_bits() -> Result<()> {
    let (device, x) = (gpu(), normal([2; 14]));
    let shuffled = |x: &Tensor| x.permute((0..14).map(|dim| dim * 5 % 14).collect::<Vec<_>>());
    assert_agrees(device, &[&x], 1e-12, |x| shuffled(&x[0])?.mul(&x[0]));
    assert_agrees(device, &[&x], 1e-12, |x| x[0].sum([0, 2, 4, 6, 8, 10, 12]));
    assert_agrees(device, &[&x], 1e-12, |x| {
        shuffled(&x[0])?.index_select(3, &Tensor::new([1, 1, 0]).to(x[0].device())?)
    });
    let integers = x.mul(9)?.to(DType::I32)?;
    assert_agrees(device, &[&integers], 0.0, |x| shuffled(&x[0])?.matmul(&x[0]));
    Ok(())
}

#[test]
fn offsets_past_32_bits() -> Result<()> {
    // Only the pages that are touched take memory in the emulator.
    let (device, step) = (Tensor::zeros((), gpu())?.device(), (1 << 31) + 5);
    let x = wengert_ops::raw::tensor(wengert_core::Spec::new([3 * step].as_slice(), DType::U8).on(device).empty()?);
    let far = x.reshape([3, step])?.index(s![.., -2..])?;
    far.copy_(Tensor::new([[1u8, 2], [3, 4], [5, 6]]))?.mul_(2)?;
    assert_values(&far.sum(0)?, [18, 24]);
    let places = Tensor::new([3 * step as i64 - 1, step as i64 - 2]).to(device)?;
    assert_values(&x.index_fill_(0, &places.index(s![1..])?, 7)?.index_select(0, &places)?, [12, 7]);
    Ok(())
}

#[test]
fn reductions_that_share_lanes_among_blocks() -> Result<()> {
    let (device, x) = (gpu(), normal([3, 20_000, 5]));
    for dims in [&[0, 1, 2][..], &[1], &[0, 1], &[1, 2], &[0, 2], &[2]] {
        assert_agrees(device, &[&x], 1e-12, |x| x[0].sum(dims));
        assert_agrees(device, &[&x.to(DType::F16)?], 1e-3, |x| x[0].detach().max(dims));
    }
    let ties = x.round()?.clamp(-2, 2)?;
    assert_agrees(device, &[&ties], 0.0, |x| x[0].argmax(1));
    assert_agrees(device, &[&ties], 0.0, |x| x[0].flatten(..)?.argmin(0));
    assert_close(&Tensor::full((), 0.1, device)?.expand([3_000_000])?.mean(..)?, &Tensor::new(0.1f32), 1e-6);
    Ok(())
}

#[test]
fn scans_and_sorts_of_long_rows() -> Result<()> {
    let (device, x) = (gpu(), normal([2, 3001]));
    let (near_one, ties) = (x.mul(0.01)?.add(1)?, x.mul(3)?.round()?);
    near_one.index(s![1, 700])?.zero_()?;
    ties.index(s![0, 2000])?.fill_(f64::NAN)?;
    assert_agrees(device, &[&x], 1e-12, |x| x[0].t()?.cumsum(0));
    assert_agrees(device, &[&x], 1e-10, |x| x[0].logcumsumexp(1));
    assert_agrees(device, &[&near_one], 1e-10, |x| x[0].cumprod(1));
    assert_agrees(device, &[&ties], 0.0, |x| Ok(x[0].cummax(1)?.1));
    assert_agrees(device, &[&ties], 0.0, |x| x[0].argsort(1));
    assert_agrees(device, &[&ties], 0.0, |x| Ok(x[0].topk(900, 1)?.1));
    assert_agrees(device, &[&ties], 0.0, |x| x[0].gt(0)?.nonzero());
    Ok(())
}

#[test]
fn scatters_add_and_replace_in_the_order_of_their_indices() -> Result<()> {
    let (device, values) = (gpu(), normal([2500, 3]));
    let (target, index) = (normal([40, 3]), values.select(1, 0)?.mul(1e3)?.to(DType::I64)?.remainder(37)?);
    assert_agrees(device, &[&target, &index, &values], 1e-12, |x| x[0].index_add(0, &x[1], &x[2]));
    assert_agrees(device, &[&target, &index, &values], 0.0, |x| x[0].index_put(s![&x[1]], &x[2]));
    assert_agrees(device, &[&index, &target], 1e-12, |x| x[0].embedding(&x[1]));
    Ok(())
}

#[test]
fn a_scatter_crosses_long_runs_of_one_index() -> Result<()> {
    let (device, values) = (gpu(), normal([3000, 2]));
    let (target, index) = (normal([5, 2]), values.select(1, 0)?.abs()?.to(DType::I64)?);
    assert_agrees(device, &[&target, &index, &values], 1e-12, |x| x[0].index_add(0, &x[1], &x[2]));
    assert_agrees(device, &[&target, &index, &values], 0.0, |x| x[0].index_put(s![&x[1]], &x[2]));
    Ok(())
}

#[test]
fn reductions_in_packs_along_and_across_lanes() -> Result<()> {
    let device = gpu();
    for dtype in [DType::F32, DType::BF16, DType::I8] {
        let x = normal([40, 24, 72]).mul(3)?.round()?.to(dtype)?;
        for dims in [&[0, 1, 2][..], &[0], &[0, 1], &[0, 2], &[2]] {
            assert_agrees(device, &[&x], 0.0, |x| x[0].sum(dims));
            assert_agrees(device, &[&x], 0.0, |x| x[0].index(s![.., .., 1..65])?.sum(dims));
        }
        assert_agrees(device, &[&x], 0.0, |x| x[0].flatten(..=1)?.argmax(0));
        assert_agrees(device, &[&x], 0.0, |x| x[0].flatten(..)?.argmin(0));
    }
    Ok(())
}

#[test]
fn copies_between_stride_orders() -> Result<()> {
    let device = gpu();
    for (dtype, shape) in [(DType::F32, [3, 70, 130]), (DType::BF16, [2, 65, 33]), (DType::ComplexF64, [5, 17, 70])] {
        let x = normal(shape).to(dtype)?;
        assert_agrees(device, &[&x], 0.0, |x| x[0].mt()?.contiguous());
        assert_agrees(device, &[&x], 0.0, |x| x[0].index(s![.., 1..;-1, 1..])?.permute([2, 0, 1])?.contiguous());
        assert_agrees(device, &[&x], 0.0, |x| {
            x[0].zeros_like()?
                .to(DType::ComplexF64)?
                .flatten(..)?
                .reshape([shape[0], shape[2], shape[1]])?
                .copy_(&x[0].detach().mt()?)
        });
    }
    Ok(())
}

#[test]
fn linear_layers_with_any_bias() -> Result<()> {
    let device = gpu();
    for (dtype, tolerance) in [(DType::F64, 1e-12), (DType::F32, 1e-5), (DType::BF16, 3e-2), (DType::ComplexF32, 1e-5)]
    {
        for [rows, inputs, outputs] in [[1, 16, 8], [7, 5, 3], [24, 16, 32], [9, 1, 2], [3, 8, 1]] {
            let [x, weight, bias] =
                [&[rows, inputs][..], &[outputs, inputs], &[outputs + 1]].map(|shape| normal(shape).to(dtype).unwrap());
            for start in [0, 1] {
                assert_agrees(device, &[&x, &weight, &bias], tolerance, |x| {
                    x[0].linear_with(&x[1], LinearOptions::new().bias(&x[2].narrow(0, start, outputs)?))
                });
            }
        }
    }
    Ok(())
}

#[test]
fn a_batch_of_more_products_than_a_grid_has_rows() {
    assert_agrees(gpu(), &[&normal([70_000, 2, 3]), &normal([70_000, 3, 2])], 1e-12, |x| x[0].matmul(&x[1]));
}

/// Such as the logits over a vocabulary of odd size.
#[test]
fn a_large_16_bit_product_with_unaligned_rows() -> Result<()> {
    let device = gpu();
    let small = |shape| normal(shape).round()?.to(DType::F16);
    let (a, b) = (small([1025, 129])?, small([129, 2051])?);
    assert_agrees(device, &[&a, &b], 0.0, |x| x[0].detach().matmul(x[1].detach()));
    assert_agrees(device, &[&a, &b], 0.0, |x| {
        x[1].detach().t()?.linear_with(x[0].detach(), LinearOptions::new().bias(&x[0].detach().sum(1)?))
    });
    Ok(())
}

#[test]
fn products_in_every_layout() -> Result<()> {
    let device = gpu();
    for (dtype, [m, k, n]) in
        [(DType::F64, [5, 3, 4]), (DType::F64, [1, 3, 4]), (DType::F64, [5, 1, 1]), (DType::I16, [17, 35, 33])]
    {
        let [a, b, c] = [&[2, 3, m, k][..], &[3, k, n], &[m, n]]
            .map(|shape| normal(shape).mul(5).and_then(|x| x.to(dtype)).unwrap());
        for (left, right) in Layout::ALL.into_iter().flat_map(|left| Layout::ALL.map(|right| (left, right))) {
            assert_agrees(device, &[&a, &b], 1e-12, |x| left.of(&x[0])?.matmul(&right.of(&x[1])?));
            assert_agrees(device, &[&a, &b, &c], 1e-12, |x| {
                left.of(&x[2])?.addmm_(&right.of(&x[0].index(s![0, 0])?)?, &left.of(&x[1].index(s![0])?)?)
            });
        }
    }
    Ok(())
}

#[test]
fn random_numbers_follow_their_distributions() -> Result<()> {
    let (device, n) = (gpu(), 100_000);
    let moments = |x: Tensor| {
        let x = x.to(DType::F64)?;
        Tensor::stack([x.mean(..)?, x.var(..)?, x.index(s![1..])?.mul(x.index(s![..-1])?)?.mean(..)?], 0)
    };
    wengert::manual_seed(0);
    for dtype in [DType::F32, DType::F64] {
        assert_close(&moments(Tensor::randn([n], (dtype, device))?)?, &Tensor::new([0.0, 1.0, 0.0]), 0.02);
        assert_close(&moments(Tensor::rand([n], (dtype, device))?)?, &Tensor::new([0.5, 1.0 / 12.0, 0.25]), 0.005);
    }
    assert!(Tensor::rand([n], (DType::BF16, device))?.max(..)?.item::<f64>()? < 1.0);
    let dice = Tensor::randint(-2..4, [n], (DType::I64, device))?;
    assert_close(&dice.add(2)?.bincount()?.div(n)?, &Tensor::new([1.0 / 6.0; 6]), 0.005);
    assert_close(&moments(Tensor::ones([n], device)?.dropout(0.25)?)?, &Tensor::new([1.0, 1.0 / 3.0, 1.0]), 0.02);
    Ok(())
}

/// The first test vector of Philox4x32-10 in its authors' Random123: a key and a counter of zeros.
#[test]
fn the_generator_is_philox() -> Result<()> {
    let device = gpu();
    let first = wengert::Generator::new(0).scope(|| Tensor::rand((), (DType::F64, device)))?.item::<f64>()?;
    assert_eq!(first, (0xe169_c58d_6627_e8d5_u64 >> 11) as f64 / (1u64 << 53) as f64);
    Ok(())
}

#[test]
fn igammac_of_a_tiny_order_keeps_its_digits() -> Result<()> {
    let (orders, x) = (Tensor::new([[1e-200], [1e-15], [1e-7], [9e-4], [2e-3]]), Tensor::new([1e-30, 0.01, 0.9, 1.5]));
    let device = gpu();
    let ratios = orders.to(device)?.igammac(x.to(device)?)?.to(Device::Cpu)?.div(orders.igammac(&x)?)?;
    assert_close(&ratios, &ratios.ones_like()?, 1e-11);
    Ok(())
}
