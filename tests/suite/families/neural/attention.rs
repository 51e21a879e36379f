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
    assert_eq!(ones(&[1, 3]).scaled_dot_product_attention(&ones(&[0, 3]), &ones(&[0, 2]))?, Tensor::new([[0.0; 2]]));
    Ok(())
}

#[test]
fn inputs_that_do_not_fit_are_refused() -> Result<()> {
    let (x, plain) = (ones(&[3, 2, 4]), AttentionOptions::new);
    let attend = |key: &Tensor, options| x.scaled_dot_product_attention_with(key, key, options);
    assert_refused(attend(&ones(&[3, 2, 5]), plain()), ErrorKind::Shape, &["[3, 2, 5]"]);
    assert_refused(attend(&x.to(DType::F32)?, plain()), ErrorKind::DType, &["one dtype"]);
    assert_refused(attend(&ones(&[2, 2, 4]), plain().enable_gqa(true)), ErrorKind::Shape, &["3 query heads"]);
    assert_refused(attend(&x, plain().attn_mask(&ones(&[2, 3, 2, 2]))), ErrorKind::Shape, &["mask"]);
    assert_refused(attend(&x, plain().attn_mask(&Tensor::new(1))), ErrorKind::DType, &["mask"]);
    assert_refused(attend(&x, plain().dropout_p(-0.1)), ErrorKind::Value, &["-0.1"]);
    Ok(())
}
