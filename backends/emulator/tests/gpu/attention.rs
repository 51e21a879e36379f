//! Flash attention against the CPU's, across the borders of warps, tiles and blocks.

use crate::support::assert_close;
use crate::{assert_agrees, gpu, normal};
use wengert::Generator;
use wengert::prelude::*;

const DTYPES: [(DType, f64); 3] = [(DType::F32, 1e-5), (DType::F16, 6e-3), (DType::BF16, 5e-2)];

/// Queries, keys and values for two heads.
fn inputs([queries, keys, features, outputs]: [usize; 4], dtype: DType) -> [Tensor; 3] {
    let all = normal([3, 2, queries.max(keys), features.max(outputs)]).to(dtype).unwrap();
    [(0, queries, features), (1, keys, features), (2, keys, outputs)]
        .map(|(input, rows, columns)| all.index(s![input, .., ..rows, ..columns]).and_then(|x| x.contiguous()).unwrap())
}

fn attend(x: &[Tensor], options: AttentionOptions) -> Result<Tensor> {
    x[0].scaled_dot_product_attention_with(&x[1], &x[2], options)
}

#[test]
fn lengths_and_widths_around_each_border() {
    let device = gpu();
    for (dtype, tolerance) in DTYPES {
        for sizes in [[1, 70, 16, 16], [131, 131, 64, 64], [150, 33, 5, 11], [20, 140, 128, 72]] {
            let [query, key, value] = &inputs(sizes, dtype);
            for causal in [false, true] {
                assert_agrees(device, &[query, key, value], tolerance, |x| {
                    attend(x, AttentionOptions::new().is_causal(causal))
                });
            }
        }
    }
}

#[test]
fn masks_that_hide_keys_and_whole_queries() -> Result<()> {
    let (device, seen) = (gpu(), normal([70, 90]).gt(-0.5)?);
    seen.index(s![3])?.fill_(false)?;
    seen.index(s![5, ..80])?.fill_(false)?;
    let added = seen.where_cond(normal([90, 70]).t()?, f64::NEG_INFINITY)?.to(DType::F32)?;
    added.index(s![7])?.fill_(f32::MIN)?;
    for (dtype, tolerance) in DTYPES {
        let [query, key, value] = &inputs([70, 90, 16, 16], dtype);
        for (mask, causal) in [(&seen, false), (&seen.index(s![5])?, true), (&added, false), (&added, true)] {
            assert_agrees(device, &[query, key, value], tolerance, |x| {
                attend(x, AttentionOptions::new().attn_mask(&mask.to(x[0].device())?).is_causal(causal))
            });
        }
    }
    Ok(())
}

#[test]
fn dropout_takes_the_weights_that_the_cpu_takes() {
    let device = gpu();
    for (dtype, tolerance) in DTYPES.into_iter().chain([(DType::F64, 1e-12)]) {
        let [query, key, value] = &inputs([70, 90, 16, 16], dtype);
        assert_agrees(device, &[query, key, value], 2.0 * tolerance, |x| {
            Generator::new(3).scope(|| attend(x, AttentionOptions::new().dropout_p(0.3)))
        });
    }
}

#[test]
fn heads_that_are_views_of_one_projection_or_shared() -> Result<()> {
    let device = gpu();
    assert_agrees(device, &[&normal([2, 20, 3, 2, 16]).to(DType::BF16)?], 5e-2, |x| {
        attend(&x[0].permute([2, 0, 3, 1, 4])?.unbind(0)?, AttentionOptions::new().is_causal(true))
    });
    let (query, shared) = (normal([3, 2, 2, 20, 16]).to(DType::F32)?, normal([3, 1, 16, 30]).to(DType::F32)?);
    assert_agrees(device, &[&query, &shared], 1e-5, |x| {
        attend(&[x[0].transpose(0, 1)?, x[1].mt()?, x[1].mt()?], AttentionOptions::new().scale(-0.3))
    });
    Ok(())
}

#[test]
fn huge_scores_give_each_query_one_value_and_finite_gradients() -> Result<()> {
    let device = gpu();
    for dtype in [DType::F32, DType::BF16] {
        let x = inputs([20, 40, 16, 16], dtype).map(|x| x.to(device).unwrap().with_grad());
        let out = attend(&x, AttentionOptions::new().scale(1e12))?;
        out.sum(..)?.backward()?;
        assert_close(&x[2].grad().unwrap().sum(1)?, &Tensor::full([2, 16], 20, dtype)?, 1e-6);
        assert!(x[0].grad().unwrap().isfinite()?.all(..)?.item::<bool>()?);
    }
    Ok(())
}

#[test]
fn derivatives_of_16_bit_attention_beyond_the_first() -> Result<()> {
    let (device, [query, key, value]) = (gpu(), &inputs([20, 20, 16, 16], DType::F16));
    let causal = |x: &[Tensor]| attend(x, AttentionOptions::new().is_causal(true));
    assert_agrees(device, &[query, key, value], 2e-2, |x| {
        Ok(grad_with([&causal(x)?.square()?.sum(..)?], [&x[0]], GradOptions::new().create_graph(true))?.remove(0))
    });
    assert_agrees(device, &[query, key, value], 2e-2, |x| {
        Ok(wengert::autograd::jvp(|x: &Vec<Tensor>| causal(x), &x.to_vec(), &x.to_vec())?.1)
    });
    Ok(())
}
