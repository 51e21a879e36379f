//! Modes inside each other, in every order.

use crate::support::assert_close;
use wengert::Profile;
use wengert::autograd::checkpoint;
use wengert::prelude::*;

type Body<'a> = &'a dyn Fn(&[Tensor]) -> Result<Tensor>;
type Scope = fn(Body, &[Tensor]) -> Result<Tensor>;

#[test]
fn the_order_of_the_scopes_changes_no_result() -> Result<()> {
    let (encoder, x) = (nn::TransformerEncoderLayer::new(8, 2)?, [Tensor::randn([5, 3, 8], DType::F32)?]);
    let scopes: [Scope; 4] = [
        |body, x| autocast(DType::BF16, || body(x)),
        |body, x| checkpoint(body, x),
        |body, x| Profile::of(|| body(x)).0,
        |body, x| Graph::trace(body, [("x", x[0].zeros_like()?)])?.forward(&x[0]),
    ];
    let outcome = |body: Body| {
        manual_seed(0);
        let y = body(&x)?;
        Ok::<_, Error>([grad(&y.to(DType::F32)?.square()?.sum(..)?, encoder.parameters())?, vec![y]].concat())
    };
    let forward = |x: &[Tensor]| encoder.forward(&x[0]);
    let expected = outcome(&|x| scopes[0](&forward, x))?;
    let orders = (0..256).map(|n: usize| [0, 2, 4, 6].map(|bits| n >> bits & 3));
    for [a, b, c, d] in orders.filter(|order| (0..4).all(|scope| order.contains(&scope))) {
        let nested = |x: &[Tensor]| scopes[a](&|x| scopes[b](&|x| scopes[c](&|x| scopes[d](&forward, x), x), x), x);
        outcome(&nested)?.iter().zip(&expected).for_each(|(actual, expected)| assert_close(actual, expected, 0.0));
    }
    Ok(())
}

#[test]
fn a_composite_write_is_one_step_for_other_threads_under_a_mode() -> Result<()> {
    let total = Tensor::new(0f32);
    let one = total.ones_like()?;
    let add = || (0..2000).try_for_each(|_| total.addcdiv_(&one, &one).map(drop));
    std::thread::scope(|scope| {
        let others = [
            scope.spawn(|| autocast(DType::BF16, add)),
            scope.spawn(|| (0..2000).try_for_each(|_| total.add_(1).map(drop))),
        ];
        add().and_then(|()| others.into_iter().try_for_each(|thread| thread.join().unwrap()))
    })?;
    assert_eq!(total.item::<f32>()?, 6000.0);
    Ok(())
}
