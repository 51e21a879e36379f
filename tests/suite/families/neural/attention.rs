//! Masked rows and refusals of attention.

use super::*;

#[test]
fn a_query_that_sees_no_key_gives_zeros_and_no_gradient() -> Result<()> {
    let seen = Tensor::new([[false, true], [true, true]]);
    for mask in [seen.to(DType::F64)?.log()?, seen] {
        let [q, k, v] = [[[1.0], [0.0]], [[1.0], [2.0]], [[4.0], [8.0]]].map(|data| Tensor::new(data).with_grad());
        let y =
            q.scaled_dot_product_attention_with(&k, &v, AttentionOptions::new().attn_mask(&mask).is_causal(true))?;
        assert_eq!(y, Tensor::new([[0.0], [6.0]]));
        let expected = [[[0.0], [1.0]], [[0.0], [0.0]], [[0.5], [0.5]]].map(Tensor::new);
        assert_eq!(grad(&y.sum(..)?, [&q, &k, &v])?, expected);
    }
    assert_eq!(ones(&[1, 3]).scaled_dot_product_attention(ones(&[0, 3]), ones(&[0, 2]))?, Tensor::new([[0.0; 2]]));
    Ok(())
}

#[test]
fn inputs_that_do_not_fit_are_refused() -> Result<()> {
    let (x, plain) = (ones(&[3, 2, 4]), AttentionOptions::new);
    let attend = |key: &Tensor, options| x.scaled_dot_product_attention_with(key, key, options);
    assert_refused(attend(&ones(&[3, 2, 5]), plain()), ErrorKind::Shape, &["[3, 2, 5]"]);
    assert_refused(attend(&x.to(DType::F32)?, plain()), ErrorKind::DType, &["one dtype"]);
    assert_refused(attend(&ones(&[2, 2, 4]), plain().enable_gqa(true)), ErrorKind::Shape, &["3 query heads"]);
    assert_refused(attend(&x, plain().attn_mask(ones(&[2, 3, 2, 2]))), ErrorKind::Shape, &["mask"]);
    assert_refused(attend(&x, plain().attn_mask(Tensor::new(1))), ErrorKind::DType, &["mask"]);
    assert_refused(attend(&x, plain().dropout_p(-0.1)), ErrorKind::Value, &["-0.1"]);
    Ok(())
}

/// The result and the gradients of the queries, keys and values. A tracked mask calls for the composite.
fn attended(inputs: &[Tensor; 3], options: AttentionOptions) -> Result<Vec<Tensor>> {
    wengert::manual_seed(1);
    let y = inputs[0].scaled_dot_product_attention_with(&inputs[1], &inputs[2], options)?;
    Ok([grad(&y.sin()?.sum(..)?, inputs)?.to_vec(), vec![y]].concat())
}

#[test]
fn tiles_give_what_the_composite_gives() -> Result<()> {
    for (case, [heads, queries, keys]) in [[1, 70, 530], [2, 300, 290], [9, 33, 7]].into_iter().enumerate() {
        let leaf = |shape: [usize; 3], seed| crate::support::normal_leaf(shape, seed + case as u64);
        let inputs =
            [leaf([queries, heads, 5], 0).transpose(0, 1)?, leaf([heads, 5, keys], 9).mt()?, leaf([1, keys, 19], 20)];
        let noise = leaf([1, queries, keys], 30).detach();
        let seen = noise.gt(0)?;
        seen.select(1, 3)?.fill_(false)?;
        seen.index(s![.., 4, ..keys - 1])?.fill_(false)?;
        let masks = [
            (None, noise.zeros_like()?),
            (Some(seen.clone()), seen.to(DType::F64)?.log()?),
            (Some(noise.mul(30)?), noise.mul(30)?),
            (Some(Tensor::new(-1e300)), Tensor::new(-1e300)),
        ];
        for (number, (mask, added)) in masks.into_iter().enumerate() {
            for (causal, p) in [(false, 0.0), (true, 0.0), (number % 2 == 0, 0.3)] {
                let options = AttentionOptions::new().is_causal(causal).dropout_p(p);
                let expected = attended(&inputs, options.clone().attn_mask(added.clone().with_grad()))?;
                let actual = attended(&inputs, options.attn_mask(mask.as_ref()))?;
                actual
                    .iter()
                    .zip(&expected)
                    .for_each(|(actual, expected)| crate::support::assert_close(actual, expected, 1e-10));
            }
        }
    }
    Ok(())
}

#[test]
fn dropout_drops_each_weight_by_itself() -> Result<()> {
    wengert::manual_seed(0);
    let (same, identity) = (ones(&[2, 300, 1]), Tensor::eye(300, DType::F64)?);
    let draw = |p| same.scaled_dot_product_attention_with(&same, &identity, AttentionOptions::new().dropout_p(p));
    let (weights, share) = (draw(0.25)?, |kept: Tensor| kept.to(DType::F64)?.mean(..)?.item::<f64>());
    assert!((weights.max(..)?.item::<f64>()? - 1.0 / 225.0).abs() < 1e-12);
    let kept = weights.gt(0)?;
    assert!((share(kept.clone())? - 0.75).abs() < 0.005);
    for other in [kept.roll(1, 0)?, kept.roll(1, 1)?, kept.roll(1, 2)?, draw(0.25)?.gt(0)?] {
        assert!((share(kept.logical_and(other)?)? - 0.75 * 0.75).abs() < 0.007);
    }
    assert_eq!(draw(1.0)?, weights.zeros_like()?);
    Ok(())
}

#[test]
fn no_matrix_of_scores_is_ever_whole() -> Result<()> {
    crate::support::alone(|| {
        let x = Tensor::randn([2000, 2], DType::F32)?.with_grad();
        let options = AttentionOptions::new().is_causal(true).dropout_p(0.1);
        x.scaled_dot_product_attention_with(&x, &x, options)?.sum(..)?.backward()?;
        assert!(Device::Cpu.memory().peak < 1 << 20);
        Ok(())
    })
}

#[test]
fn a_hidden_key_has_no_effect_whatever_it_holds() -> Result<()> {
    let (keys, values) = (Tensor::new([[1.0], [1.0], [f64::NAN]]), Tensor::new([[2.0], [4.0], [9.0]]));
    for queries in [1, 2] {
        let options = AttentionOptions::new().attn_mask(Tensor::new([true, true, false]));
        let mixed =
            Tensor::ones([queries, 1], DType::F64)?.scaled_dot_product_attention_with(&keys, &values, options)?;
        assert_eq!(mixed.to_vec::<f64>()?, vec![3.0; queries]);
    }
    Ok(())
}

#[test]
fn queries_after_a_cache_see_what_they_see_in_the_whole_sequence() -> Result<()> {
    let (x, bias) = (crate::support::normal_leaf([2, 6, 3], 0), crate::support::normal_leaf([6], 1));
    for mask in [None, Some(bias.detach()), Some(bias.gt(-0.5)?)] {
        let options = mask.iter().fold(AttentionOptions::new(), AttentionOptions::attn_mask);
        let attend = |start: usize, options: AttentionOptions| {
            x.index(s![.., start..])?.scaled_dot_product_attention_with(&x, &x, options.causal_offset(start))
        };
        let whole = attend(0, options.clone().is_causal(true))?;
        for start in 1..6 {
            assert_close(&attend(start, options.clone().is_causal(true))?, &whole.index(s![.., start..])?, 1e-12);
        }
        assert_refused(attend(1, options), ErrorKind::Value, &["needs `is_causal`"]);
    }
    Ok(())
}
