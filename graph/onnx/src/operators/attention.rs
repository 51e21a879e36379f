//! Attention and rotary positions.

use super::prelude::*;

pub(super) const OPERATORS: &[Definition] = &[
    op("Attention", "q k v mask? past_key? past_value? #nonpad_kv_seqlen?", attention),
    op("RotaryEmbedding", "x cos sin #position_ids?", rotary),
];

/// `x` as `[batch, heads, positions, features]`. With three dims, its last holds `heads` heads.
fn by_head(x: &Tensor, heads: Option<i64>) -> Result<Tensor> {
    match (x.ndim(), heads) {
        (4, _) => Ok(x.clone()),
        (3, Some(heads @ 1..)) => x.unflatten(-1, [heads, -1])?.transpose(1, 2),
        _ => bail!(Shape, "an input of shape {:?} must have 4 dims, or 3 and a number of heads", x.shape()),
    }
}

/// Undoes [`by_head`] for a result with the rank of `input`.
fn like_input(y: Tensor, input: &Tensor) -> Result<Tensor> {
    if input.ndim() == 3 { y.transpose(1, 2)?.flatten(2..) } else { Ok(y) }
}

/// How far before and after its own position a query sees.
#[derive(Clone, Copy)]
struct Window {
    before: Option<i64>,
    after: Option<i64>,
}

/// What is added to the scores, or `None` for nothing. `past` keys come before the first query.
fn bias(x: &Inputs, Window { before, after }: Window, [queries, keys, past]: [usize; 3]) -> Result<Option<Tensor>> {
    let (placement, hidden) = ((x[0].dtype(), x[0].device()), f64::NEG_INFINITY);
    let additive = |allowed: Tensor| allowed.where_cond(Tensor::zeros((), placement)?, hidden);
    let mut terms = Vec::new();
    if let Some(mask) = x.get(3) {
        let mask = if mask.dtype() == DType::Bool { additive(mask.clone())? } else { mask.to(placement)? };
        let missing = keys.saturating_sub(mask.size(-1)?);
        terms.push(if missing == 0 { mask } else { mask.pad_with([0, missing], PadOptions::new().value(hidden))? });
    }
    let positions = |len| Tensor::arange(0..len, (DType::I64, placement.1));
    let lengths = x.get(6).map(|lengths| lengths.to(placement.1)?.reshape([-1, 1, 1, 1])).transpose()?;
    terms.extend(lengths.as_ref().map(|lengths| additive(positions(keys)?.lt(lengths)?)).transpose()?);
    if before.is_some() || after.is_some() {
        let first = lengths.map_or(Ok(Tensor::new(past as i64)), |lengths| lengths.sub(queries))?;
        let ahead = positions(keys)?.sub(positions(queries)?.unsqueeze(1)?.add(first)?)?;
        terms
            .push(additive(ahead.ge(-before.unwrap_or(i64::MAX))?.logical_and(ahead.le(after.unwrap_or(i64::MAX))?)?)?);
    }
    (!terms.is_empty()).then(|| Tensor::sum_of(terms)).transpose()
}

fn attention(node: &mut Attributes) -> Result<Run> {
    // The softmax is taken in `f32` or wider.
    node.ignore(&["softmax_precision"]);
    let (query_heads, key_heads, scale) =
        (node.get("q_num_heads")?, node.get("kv_num_heads")?, node.get::<f64>("scale")?);
    let (softcap, stage) = (node.or("softcap", 0.0)?, node.or("qk_matmul_output_mode", 0i64)?);
    ensure!((0..4).contains(&stage), Value, "its qk_matmul_output_mode {stage} is not supported");
    let mut size = |name| Ok::<_, wengert_core::Error>(node.get::<i64>(name)?.filter(|&size| size >= 0));
    let (before, after) = (size("left_window_size")?, size("right_window_size")?);
    let (is_causal, wants_scores) = (node.or("is_causal", false)?, node.outputs() > 3);
    let window = Window { before, after: if is_causal { Some(0) } else { after } };
    many(move |x| {
        let present = |new: usize, past: usize| {
            let new = by_head(&x[new], key_heads)?;
            x.get(past).map_or(Ok(new.clone()), |past| Tensor::cat([past, &new], 2))
        };
        let (q, k, v) = (by_head(&x[0], query_heads)?, present(1, 4)?, present(2, 5)?);
        let sizes = [q.size(2)?, k.size(2)?, x.get(4).map_or(Ok(0), |past| past.size(2))?];
        let scale = scale.unwrap_or((q.size(3)? as f64).sqrt().recip());
        if softcap <= 0.0 && !wants_scores {
            let options = AttentionOptions::new().scale(scale).enable_gqa(true);
            let options = match is_causal && before.is_none() && x.get(3).is_none() && x.get(6).is_none() {
                true => options.is_causal(true).causal_offset(sizes[2]),
                false => options.attn_mask(&bias(x, window, sizes)?),
            };
            let y = q.scaled_dot_product_attention_with(&k, v.to(q.dtype())?, options)?;
            return Ok(vec![like_input(y, &x[0])?, k, v]);
        }
        let (wide, group) = (dtype::widened(q.dtype()), q.size(1)? / k.size(1)?.max(1));
        let shared = |x: &Tensor| x.to(wide)?.repeat_interleave(group, 1);
        let products = q.to(wide)?.matmul(shared(&k)?.mt()?)?.mul(scale)?;
        let capped = if softcap > 0.0 { products.div(softcap)?.tanh()?.mul(softcap)? } else { products.clone() };
        let biased = bias(x, window, sizes)?.map_or(Ok(capped.clone()), |bias| capped.add(bias))?;
        let sees_nothing = biased.eq(f64::NEG_INFINITY)?.all(keep(-1))?;
        let weights = sees_nothing.where_cond(0, sees_nothing.where_cond(0, &biased)?.softmax(-1)?)?;
        let y = like_input(weights.matmul(shared(&v)?)?.to(q.dtype())?, &x[0])?;
        Ok(vec![y, k, v, [products, capped, biased, weights][stage as usize].to(q.dtype())?])
    })
}

fn rotary(node: &mut Attributes) -> Result<Run> {
    let (heads, interleaved) = (node.get("num_heads")?, node.or("interleaved", false)?);
    let turned =
        usize::try_from(node.or("rotary_embedding_dim", 0i64)?).map_err(|_| error!(Value, "its dim is negative"))?;
    one(move |x| {
        let input = by_head(&x[0], heads)?;
        let features = input.size(-1)?;
        let turned = if turned == 0 { features } else { turned };
        let table = |table: &Tensor| {
            let rows = x.get(3).map_or(Ok(table.clone()), |ids| ids.to(table.device())?.embedding(table))?;
            rows.narrow(-1, 0, turned / 2)?.unsqueeze(1)
        };
        let (cos, sin) = (table(&x[1])?, table(&x[2])?);
        let (shape, pair_dim) = if interleaved { ([turned / 2, 2], -1) } else { ([2, turned / 2], -2) };
        let pairs = input.narrow(-1, 0, turned)?.unflatten(-1, shape)?;
        let (a, b) = (pairs.select(pair_dim, 0)?, pairs.select(pair_dim, 1)?);
        let rotated = Tensor::stack([a.mul(&cos)?.sub(b.mul(&sin)?)?, a.mul(&sin)?.add(b.mul(&cos)?)?], pair_dim)?;
        like_input(Tensor::cat([rotated.flatten(-2..)?, input.narrow(-1, turned, features - turned)?], -1)?, &x[0])
    })
}
