//! What cuBLAS and cuDNN compute, and what they refuse, in the plainest loops.

use crate::memory::Memory;
use num_traits::Num;
use wengert_core::{Element, Result, ensure};
use wengert_cuda::driver::{Convolve, Gemm, MOST_MATRICES, Matrices, Role};

/// Elements are `T`, and sums are taken in `Wide`.
pub(crate) fn gemm<T: Element, Wide: Element + Num>(memory: &mut Memory, gemm: &Gemm) -> Result<bool> {
    let &Gemm { batch, m, n, k, a, b, c, bias, .. } = gemm;
    if bias.is_some_and(|bias| gemm.dtype.is_complex() || !bias.is_multiple_of(16)) {
        return Ok(false);
    }
    let is_valid = |(x, rows, columns): (Matrices, i32, i32)| x.leading >= if x.transposed { columns } else { rows };
    ensure!(
        batch.min(m).min(n).min(k) > 0
            && batch <= MOST_MATRICES
            && !c.transposed
            && [(a, m, k), (b, k, n), (c, m, n)].into_iter().all(is_valid),
        Device,
        "cuBLAS would refuse {gemm:?}"
    );
    let [batch, m, n, k] = [batch, m, n, k].map(|size| size as usize);
    let [alpha, beta] = [gemm.alpha, gemm.beta].map(|coefficient| coefficient.to_scalar().to::<Wide>());
    for matrix in 0..batch {
        let offset = |x: Matrices, row: usize, column: usize| {
            let (down, across) = if x.transposed { (column, row) } else { (row, column) };
            matrix * x.stride as usize + down + across * x.leading as usize
        };
        let mut read = |x: Matrices, row, column| memory.read::<T>(x.address, offset(x, row, column)).to::<Wide>();
        let rows: Vec<_> = (0..m * k).map(|at| read(a, at / k, at % k)).collect();
        let columns: Vec<_> = (0..n * k).map(|at| read(b, at % k, at / k)).collect();
        for (row, column) in (0..m * n).map(|at| (at % m, at / m)) {
            let terms = rows[row * k..][..k].iter().zip(&columns[column * k..]);
            let mut total = alpha * terms.fold(Wide::zero(), |total, (&a, &b)| total + a * b);
            if !beta.is_zero() {
                total = total + beta * memory.read::<T>(c.address, offset(c, row, column)).to();
            }
            total = bias.map_or(total, |bias| total + memory.read::<T>(bias, row).to());
            memory.write::<T>(c.address, offset(c, row, column), total.to_scalar());
        }
    }
    Ok(true)
}

pub(crate) fn convolve<T: Element>(memory: &mut Memory, request: &Convolve, addresses: [u64; 3]) -> Result<()> {
    let shapes = request.shapes.each_ref().map(|shape| shape.iter().map(|&size| size as usize).collect::<Vec<_>>());
    let ([input, weight, output], groups) = (&shapes, request.groups as usize);
    let fits = |(dim, slide): (usize, &wengert_core::backend::spatial::Slide)| {
        output[dim] == 1 + (input[dim] + 2 * slide.padding - ((weight[dim] - 1) * slide.dilation + 1)) / slide.stride
    };
    ensure!(
        matches!(request.slides.len(), 2 | 3)
            && [input[0], input[1], output[1]] == [output[0], groups * weight[1], weight[0]]
            && (2..).zip(&request.slides).all(fits),
        Device,
        "cuDNN would refuse {request:?}"
    );
    let result = request.result as usize;
    let planes = shapes.each_ref().map(|shape| shape[2..].iter().product::<usize>());
    // The offset of the element that is number `at` in row-major order.
    let offset = |tensor: usize, at: usize| {
        let (channels, plane) = (shapes[tensor][1], planes[tensor]);
        if request.channels_last {
            (at / plane / channels * plane + at % plane) * channels + at / plane % channels
        } else {
            at
        }
    };
    let mut values: [Vec<f64>; 3] = std::array::from_fn(|tensor| {
        let read =
            |at| if tensor == result { 0.0 } else { memory.read::<T>(addresses[tensor], offset(tensor, at)).to() };
        (0..shapes[tensor].iter().product()).map(read).collect()
    });
    // Each triple of offsets within a channel of the input, the weight and the output that share a term of the sum.
    let meetings = request.slides.iter().fold(vec![[0; 3]], |outer: Vec<[usize; 3]>, slide| {
        let own =
            (0..slide.output * slide.size).map(|at| (at / slide.size, at % slide.size)).filter_map(|(place, tap)| {
                let pixel = (place * slide.stride + tap * slide.dilation).checked_sub(slide.padding)?;
                (pixel < slide.input).then_some([pixel, tap, place])
            });
        let nested = |&[x, w, y]: &[usize; 3]| {
            own.clone().map(move |[pixel, tap, place]| {
                [x * slide.input + pixel, w * slide.size + tap, y * slide.output + place]
            })
        };
        outer.iter().flat_map(nested).collect()
    });
    for (response, channel) in (0..output[0] * output[1] * weight[1]).map(|at| (at / weight[1], at % weight[1])) {
        let (image, filter) = (response / output[1], response % output[1]);
        let group = filter / (weight[0] / groups);
        let starts = [image * input[1] + group * weight[1] + channel, filter * weight[1] + channel, response];
        for meeting in &meetings {
            let [x, w, y] = [0, 1, 2].map(|tensor| starts[tensor] * planes[tensor] + meeting[tensor]);
            match request.result {
                Role::Input => values[0][x] += values[1][w] * values[2][y],
                Role::Weight => values[1][w] += values[0][x] * values[2][y],
                Role::Output => values[2][y] += values[0][x] * values[1][w],
            }
        }
    }
    values[result]
        .iter()
        .enumerate()
        .for_each(|(at, &value)| memory.write::<T>(addresses[result], offset(result, at), value.into()));
    Ok(())
}
