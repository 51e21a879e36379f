//! Products, softmax, norms and dropout.

use super::prelude::*;
use super::shape::as_matrix;
use wengert_ops::raw;

pub(super) const OPERATORS: &[Definition] = &[
    op("Einsum", "x*", einsum),
    op("Gemm", "a b c?", gemm),
    op("MatMul", "a b", |_| one(|x| x[0].matmul(&x[1]))),
    #[cfg(feature = "linalg")]
    op("Det", "x", |_| one(|x| x[0].det())),
    op("Hardmax", "x", |node| softmax(node, hardmax)),
    op("LogSoftmax", "x", |node| softmax(node, |x, dim| x.log_softmax(dim))),
    op("Softmax", "x", |node| softmax(node, |x, dim| x.softmax(dim))),
    op("BatchNormalization", "x scale bias ~mean ~var", batch_norm),
    op("GroupNormalization", "x scale bias", group_norm),
    op("InstanceNormalization", "x scale bias", instance_norm),
    op("LayerNormalization", "x scale bias?", layer_norm),
    op("LpNormalization", "x", unit_norm),
    op("LRN", "x", local_response_norm),
    op("MeanVarianceNormalization", "x", standardize),
    op("RMSNormalization", "x scale", rms_norm),
    op("Dropout", "x #ratio? #training_mode?", dropout),
];

fn einsum(node: &mut Attributes) -> Result<Run> {
    let equation: String = node.required("equation")?;
    one(move |x| Tensor::einsum(&equation, x.all())?.to(x[0].dtype()))
}

fn gemm(node: &mut Attributes) -> Result<Run> {
    node.ignore(&["broadcast"]);
    let (alpha, beta) = (node.or("alpha", 1.0)?, node.or("beta", 1.0)?);
    let turns = [node.or("transA", false)?, node.or("transB", false)?];
    one(move |x| {
        let [a, b] =
            [0, 1].map(|input| if turns[input] && x[input].ndim() > 1 { x[input].mt() } else { Ok(x[input].clone()) });
        let (a, b) = (a?, b?);
        let [_, columns] = b.dims()?;
        let shape = [a.shape().split_last().map_or(&[][..], |(_, rows)| rows), &[columns]].concat();
        let added = match x.get(2) {
            Some(c) if c.ndim() > 1 && a.ndim() != 2 => as_matrix(&c.expand(&shape)?, -1)?,
            Some(c) => c.clone(),
            None => Tensor::zeros((), (a.dtype(), a.device()))?,
        };
        added.addmm_with(&as_matrix(&a, -1)?, &b, AddmmOptions::new().alpha(alpha).beta(beta))?.reshape(shape)
    })
}

/// Before opset 13, all the dims from the axis on counted as one.
fn softmax(node: &mut Attributes, function: fn(&Tensor, usize) -> Result<Tensor>) -> Result<Run> {
    let merges = node.version < 13;
    let dim = node.or("axis", if merges { 1 } else { -1 })?;
    one(move |x| match merges {
        true => function(&as_matrix(&x[0], dim)?, 1)?.reshape(x[0].shape()),
        false => function(&x[0], axis(dim, x[0].ndim())?),
    })
}

fn hardmax(x: &Tensor, dim: usize) -> Result<Tensor> {
    x.zeros_like()?.scatter(dim, x.argmax(keep(dim))?, 1)
}

fn unit_norm(node: &mut Attributes) -> Result<Run> {
    let (dim, power) = (node.or("axis", -1i64)?, node.or("p", 2i64)? as f64);
    one(move |x| {
        let norms = x[0].vector_norm_with(keep(dim), VectorNormOptions::new().ord(power))?;
        x[0].div(norms.eq(0)?.where_cond(1, &norms)?)
    })
}

fn local_response_norm(node: &mut Attributes) -> Result<Run> {
    let (alpha, beta, bias, size) =
        (node.or("alpha", 1e-4)?, node.or("beta", 0.75)?, node.or("bias", 1.0)?, node.count("size")?);
    one(move |x| {
        let wide = x[0].to(dtype::widened(x[0].dtype()))?;
        let squares = wide.square()?.movedim(1, -1)?.pad([(size - 1) / 2, size / 2])?;
        let means = squares.unfold(-1, size, 1)?.mean(-1)?.movedim(-1, 1)?;
        wide.div(means.mul(alpha)?.add(bias)?.pow(beta)?)?.to(x[0].dtype())
    })
}

fn standardize(node: &mut Attributes) -> Result<Run> {
    let (dims, eps) = (node.or("axes", vec![0i64, 2, 3])?, node.or("epsilon", 1e-9)?);
    one(move |x| {
        let (var, mean) = x[0].var_mean_with(keep(dims.clone()), VarOptions::new().correction(0))?;
        x[0].sub(mean)?.div(var.sqrt()?.add(eps)?)
    })
}

/// Statistics are taken in `f32` or wider, whatever `stash_type` allows.
fn epsilon(node: &mut Attributes) -> Result<f64> {
    node.ignore(&["stash_type"]);
    node.or("epsilon", 1e-5)
}

/// Before opset 14, a node was in training if it had the statistics among its outputs. The new running statistics are
/// outputs; the input ones are updated in place only after `train` on the graph, as a layer's would be.
fn batch_norm(node: &mut Attributes) -> Result<Run> {
    node.ignore(&["is_test"]);
    let (eps, momentum, by_channel) = (epsilon(node)?, node.or("momentum", 0.9)?, node.or("spatial", true)?);
    node.is_in_training = if node.version < 14 { node.outputs() > 1 } else { node.or("training_mode", false)? };
    let (in_file, wants_statistics) = (node.is_in_training, node.outputs() > 1);
    many(move |x| {
        let (training, before) = (x.is_training(in_file), [raw::snapshot(&x[3]), raw::snapshot(&x[4])]);
        let input = match x[0].ndim() {
            1 => x[0].unsqueeze(1)?,
            _ if by_channel => x[0].clone(),
            _ => as_matrix(&x[0], 1)?,
        };
        let flat =
            |input: usize| if x[input].ndim() > 1 && !by_channel { x[input].flatten(..) } else { Ok(x[input].clone()) };
        let mut options = BatchNormOptions::new().weight(&flat(1)?).bias(&flat(2)?).eps(eps);
        if !training || x.chosen_mode.is_some() {
            options =
                options.running_mean(&flat(3)?).running_var(&flat(4)?).training(training).momentum(1.0 - momentum);
        }
        let y = input.batch_norm_with(options)?;
        let y = if y.ndim() == x[0].ndim() { y } else { y.reshape(x[0].shape())? };
        if !training || !wants_statistics {
            return Ok([vec![y], before.to_vec(), before.to_vec()].concat());
        }
        let others: Vec<_> = (0..input.ndim()).filter(|&dim| dim != 1).collect();
        let (var, mean) = input.var_mean_with(others, VarOptions::new().correction(0))?;
        let (mean, var) = (mean.to(x[3].dtype())?.reshape(x[3].shape())?, var.to(x[4].dtype())?.reshape(x[4].shape())?);
        Ok(vec![y, mean.lerp(&before[0], momentum)?, var.lerp(&before[1], momentum)?, mean, var])
    })
}

/// Before opset 21, the scale and the bias had an element for each group.
fn group_norm(node: &mut Attributes) -> Result<Run> {
    let (eps, groups, by_group) = (epsilon(node)?, node.count("num_groups")?, node.version < 21);
    one(move |x| {
        let repeats = if by_group { x[0].size(1)? / groups } else { 1 };
        let (scale, bias) = (x[1].repeat_interleave(repeats, 0)?, x[2].repeat_interleave(repeats, 0)?);
        x[0].group_norm_with(groups, GroupNormOptions::new().weight(&scale).bias(&bias).eps(eps))
    })
}

fn instance_norm(node: &mut Attributes) -> Result<Run> {
    let eps = epsilon(node)?;
    one(move |x| x[0].group_norm_with(x[0].size(1)?, GroupNormOptions::new().weight(&x[1]).bias(&x[2]).eps(eps)))
}

/// The scale and the bias broadcast to the input, and are fused when they have the normalised shape.
fn layer_norm(node: &mut Attributes) -> Result<Run> {
    let (eps, first, wants_statistics) = (epsilon(node)?, node.or("axis", -1)?, node.outputs() > 1);
    many(move |x| {
        let first = axis(first, x[0].ndim())?;
        let (shape, options) = (&x[0].shape()[first..], LayerNormOptions::new().eps(eps));
        let y = if x.all().skip(1).all(|parameter| parameter.shape() == shape) {
            x[0].layer_norm_with(shape, options.weight(&x[1]).bias(x.get(2)))?
        } else {
            x.get(2).into_iter().try_fold(x[0].layer_norm_with(shape, options)?.mul(&x[1])?, |y, bias| y.add(bias))?
        };
        if !wants_statistics {
            return Ok(vec![y]);
        }
        let dims = keep((first..x[0].ndim()).collect::<Vec<_>>());
        let (var, mean) = x[0].to(DType::F32)?.var_mean_with(dims, VarOptions::new().correction(0))?;
        Ok(vec![y, mean, var.add(eps)?.rsqrt()?])
    })
}

fn rms_norm(node: &mut Attributes) -> Result<Run> {
    let (eps, first) = (epsilon(node)?, node.or("axis", -1)?);
    one(move |x| {
        let (shape, options) = (&x[0].shape()[axis(first, x[0].ndim())?..], RmsNormOptions::new().eps(eps));
        match x[1].shape() == shape {
            true => x[0].rms_norm_with(shape, options.weight(&x[1]))?.to(x[1].dtype()),
            false => x[0].rms_norm_with(shape, options)?.to(x[1].dtype())?.mul(&x[1]),
        }
    })
}

/// From opset 7 to 11 a node could not say that it is in training, so it passes its input on until `train` is called.
/// A mode that is fed or computed must agree with `train` and `eval`.
fn dropout(node: &mut Attributes) -> Result<Run> {
    node.ignore(&["seed"]);
    let fixed_ratio = if node.version < 12 { node.or("ratio", 0.5)? } else { 0.5 };
    let always = node.version < 7 && !node.or("is_test", false)?;
    let (wants_mask, mask_is_bool) = (node.outputs() > 1, node.version >= 10);
    let in_file = if node.has_input(2) { node.number(2).map(Scalar::to::<bool>) } else { Some(always) };
    node.is_in_training = in_file == Some(true);
    many(move |x| {
        let training = match in_file {
            Some(in_file) => x.is_training(in_file),
            None => x[2].item()?,
        };
        ensure!(
            x.chosen_mode.is_none_or(|chosen| chosen == training),
            Value,
            "its `training_mode` input is {training}, but `{}` was called on the graph",
            if training { "eval" } else { "train" }
        );
        let ratio = if training { x.item(1)?.unwrap_or(fixed_ratio) } else { 0.0 };
        let drop = |x: &Tensor| if ratio == 0.0 { Ok(x.clone()) } else { x.dropout(ratio) };
        if !wants_mask {
            return Ok(vec![drop(&x[0])?]);
        }
        let scales = drop(&x[0].ones_like()?)?;
        Ok(vec![x[0].mul(&scales)?, scales.ne(0)?.to(if mask_is_bool { DType::Bool } else { scales.dtype() })?])
    })
}
