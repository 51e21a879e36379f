//! Graphs with dims that may have any size.

use crate::support::{assert_close, assert_refused, normal_leaf};
use wengert::ErrorKind;
use wengert::graph::Size;
use wengert::prelude::*;

fn batched(function: impl Fn(&Tensor) -> Result<Tensor>, size: usize) -> Result<Graph> {
    Graph::trace_with(|x| function(&x[0]), [("x", normal_leaf([size, 6], 0))], TraceOptions::new().batch_dim("x", 0))
}

#[test]
fn sizes_and_counts_follow_the_batch() -> Result<()> {
    let functions: [fn(&Tensor) -> Result<Tensor>; 11] = [
        |x| x.reshape((x.size(0)? * 2, 3))?.softmax(0),
        |x| x.sum(0)?.div(x.size(0)?),
        |x| x.add(Tensor::arange(0..x.size(0)?, x.dtype())?.unsqueeze(1)?),
        |x| Tensor::cat([x, &x.ones_like()?, &x.index(s![-1..])?], 0),
        |x| x.matmul(&x.t()?),
        |x| Tensor::zeros([x.size(0)?, 8], x.dtype())?.index_put_(s![.., 1..7], x),
        |x| x.matmul(&x.t()?)?.tril()?.flatten(..),
        |x| x.squeeze(..)?.sum(0),
        |x| if x.size(0)? == 1 { x.sin() } else { x.cos() },
        |x| x.sum(0)?.div((3 * x.size(0)? - 1) as f32),
        |x| Tensor::einsum("bi,bj,bk->k", [x, x, x]),
    ];
    for (function, example) in functions.into_iter().flat_map(|function| [(function, 1), (function, 3)]) {
        let graph = batched(function, example)?;
        for size in [1, 2, 9] {
            let x = normal_leaf([size, 6], 1);
            assert_close(&graph.forward(&x)?, &function(&x)?, 1e-14);
            gradcheck(|x| graph.forward(&x[0]), &[x])?;
        }
    }
    let graph = batched(functions[3], 4)?;
    assert_eq!(graph.outputs()[0].shape(), Some(&[Size::Named("2*batch+1".into()), Size::Fixed(6)][..]));
    Ok(())
}

#[test]
fn a_function_that_does_not_allow_it_keeps_its_batch_and_says_why() -> Result<()> {
    type Case = (fn(&Tensor) -> Result<Tensor>, &'static str);
    let cases: [Case; 18] = [
        (|x| x.reshape([4, 2, 3]), "is refused"),
        (|x| x.mul(1.0 / x.size(0)? as f64), "`mul` at"),
        (|x| Tensor::sum_of(x.unbind(0)?), "for `batch` = 5"),
        (|x| x.index(s![..;8]), "the sizes of `index`"),
        (|x| x.unfold(0, 2, 8), "the sizes of `unfold`"),
        (|x| x.diagonal(), "the sizes of `diagonal`"),
        (|x| Tensor::arange_with(0..x.size(0)?, x.dtype(), ArangeOptions::new().step(8)), "the sizes of `arange_with`"),
        (|x| x.index(s![..100]), "the sizes of `index`"),
        (|x| Ok(x.split(100, 0)?.remove(0)), "the sizes of `split`"),
        (|x| if x.size(0)? > 3 { x.sin() } else { x.cos() }, "`sin` at"),
        (|x| if x.size(0)? > 100_000 { x.sin() } else { x.cos() }, "`cos` at"),
        (|x| x.roll(60, 0), "the sizes of `roll`"),
        (|x| x.roll(720_720, 0), "the sizes of `roll`"),
        (|x| x.diff_with(0, DiffOptions::new().n(10)), "`diff_with` at"),
        (|x| x.narrow(0, 0, x.size(0)?.min(8)), "the sizes of `narrow`"),
        (|x| x.narrow(0, 0, x.size(0)?.min(5_000_000)), "the sizes of `narrow`"),
        (|x| x.narrow(0, x.size(0)? / 8, 1), "the sizes of `narrow`"),
        (|x| x.add(x.size(0)? % 1000), "the sizes of `add`"),
    ];
    for (function, why) in cases {
        let (graph, x) = (batched(function, 4)?, normal_leaf([4, 6], 1));
        assert_close(&graph.forward(&x)?, &function(&x)?, 0.0);
        assert_refused(graph.forward(&normal_leaf([7, 6], 1)), ErrorKind::Shape, &["`x`", "[4, 6]", why]);
        assert!(graph.to_string().contains(why));
    }
    Ok(())
}

#[test]
fn a_batch_outside_the_range_of_an_op_is_refused() -> Result<()> {
    let table = normal_leaf([8, 6], 2);
    let beyond = |graph: Graph, size| graph.forward(&normal_leaf([size, 6], 1));
    assert_refused(
        beyond(batched(|x| table.narrow(0, 0, x.size(0)?), 4)?, 9),
        ErrorKind::Shape,
        &["at most 8", "narrow"],
    );
    assert_refused(beyond(batched(|x| table.gather(1, &x.argsort(1)?), 4)?, 9), ErrorKind::Shape, &["gather"]);
    assert_refused(beyond(batched(|x| Ok(x.topk(2, 0)?.0), 4)?, 1), ErrorKind::Shape, &["topk"]);
    assert_refused(
        beyond(batched(|x| x.select(0, -2), 4)?, 1),
        ErrorKind::Shape,
        &["select", "`batch` is 1", "at least 2"],
    );
    assert_refused(beyond(batched(Tensor::neg, 4)?, 0), ErrorKind::Shape, &["`batch` is 0"]);
    Ok(())
}

#[test]
fn inputs_share_one_batch_in_any_dim() -> Result<()> {
    let lstm = nn::Lstm::new(3, 4)?;
    let function = |x: &[Tensor]| lstm.forward(&x[0], None)?.0.mul(&x[1]);
    let feeds =
        |size| Ok::<_, Error>([Tensor::randn([5, size, 3], DType::F32)?, Tensor::randn([size, 1], DType::F32)?]);
    let trace = |options| Graph::trace_with(function, ["x", "gain"].into_iter().zip(feeds(2)?), options);
    let (graph, [x, gain]) = (trace(TraceOptions::new().batch_dim("x", 1).batch_dim("gain", -2))?, feeds(6)?);
    assert_eq!(graph.call([&x, &gain])?[0], function(&[x.clone(), gain])?);
    assert_refused(graph.call([&x, &feeds(1)?[1]]), ErrorKind::Shape, &["`batch` is 1 in `gain`, but 6 in `x`"]);

    assert_refused(trace(TraceOptions::new().batch_dim("y", 0)), ErrorKind::Value, &["`y`"]);
    assert_refused(trace(TraceOptions::new().batch_dim("x", 3)), ErrorKind::Shape, &["no dim 3"]);
    assert_refused(
        trace(TraceOptions::new().batch_dim("x", 0).batch_dim("gain", 0)),
        ErrorKind::Shape,
        &["2 in `gain`"],
    );
    Ok(())
}

fn two_dims(function: impl FnMut(&[Tensor]) -> Result<Tensor>, example: [usize; 2]) -> Result<Graph> {
    let options = TraceOptions::new().batch_dim("x", 0).open_dim("x", 1, "seq");
    Graph::trace_with(function, [("x", normal_leaf(example, 0))], options)
}

#[test]
fn several_dims_are_open_together_from_any_example() -> Result<()> {
    let table = normal_leaf([16, 3], 2);
    let function = |x: &[Tensor]| {
        let [batch, seq] = x[0].dims()?;
        assert!(seq <= 16, "the context is full");
        let mask = Tensor::ones([seq, seq], DType::F64)?.tril()?;
        let mixed = x[0].matmul(&mask)?.unsqueeze(-1)?.mul(table.narrow(0, 0, seq)?)?;
        mixed.reshape([batch * seq, 3])?.squeeze(..)?.div(batch * seq)
    };
    for example in [[1, 1], [1, 16], [4, 1], [2, 5]] {
        let graph = two_dims(function, example)?;
        assert_eq!(format!("{graph:?}"), "graph(x: f64[batch, seq]) -> (output: f64[batch*seq, 3])");
        for shape in [[1, 1], [1, 7], [9, 1], [3, 2], [70, 16]] {
            let x = [normal_leaf(shape, 1)];
            assert_close(&graph.call(&x)?[0], &function(&x)?, 1e-14);
        }
        assert_refused(graph.forward(&normal_leaf([2, 17], 1)), ErrorKind::Shape, &["`seq` is 17", "at most 16"]);
    }
    Ok(())
}

#[test]
fn a_dim_that_cannot_be_open_leaves_the_others_open() -> Result<()> {
    let graph = two_dims(|x| x[0].roll(60, 1), [4, 4])?;
    assert_eq!(format!("{graph:?}"), "graph(x: f64[batch, 4]) -> (output: f64[batch, 4])");
    assert_refused(graph.forward(&normal_leaf([4, 9], 1)), ErrorKind::Shape, &["`seq` has a fixed size", "`roll`"]);

    let smaller = two_dims(|x| x[0].diagonal(), [3, 20])?;
    assert_eq!(format!("{smaller:?}"), "graph(x: f64[3, 20]) -> (output: f64[3])");
    Ok(())
}

#[test]
fn one_name_may_stand_for_several_dims_of_an_input() -> Result<()> {
    let square = |name| TraceOptions::new().open_dim("x", 0, name).open_dim("x", 1, name);
    let trace = |options| Graph::trace_with(|x| x[0].trace(), [("x", normal_leaf([3, 3], 0))], options);
    let (graph, x) = (trace(square("n"))?, normal_leaf([8, 8], 1));
    assert_eq!(graph.forward(&x)?, x.trace()?);
    assert_refused(graph.forward(&normal_leaf([8, 2], 1)), ErrorKind::Shape, &["`n` is 2"]);
    assert_refused(trace(square("2*n")), ErrorKind::Value, &["`2*n`"]);
    assert_refused(trace(square("n").batch_dim("x", -1)), ErrorKind::Value, &["opened twice"]);
    Ok(())
}

#[test]
fn probes_take_no_memory_and_stop_a_loop_over_a_huge_dim() -> Result<()> {
    crate::support::alone(|| {
        let state = Tensor::zeros(6, DType::F64)?;
        let function = |x: &Tensor| {
            (0..x.size(0)?).try_for_each(|row| x.select(0, row).map(drop))?;
            state.add_(x.detach().sum(0)?)?;
            Tensor::ones([x.size(0)?, x.size(0)?], x.dtype())?.matmul(x)
        };
        let peak = crate::support::peak_of(|| {
            assert!(batched(function, 4)?.to_string().contains("`batch` is from 1 to 10"));
            Ok(())
        })?;
        assert!(peak < 2 << 20, "{peak}");
        assert_eq!(state, state.zeros_like()?);
        Ok(())
    })
}

#[test]
fn dims_are_probed_against_each_other_and_as_ones_together() -> Result<()> {
    let table = normal_leaf([32], 2);
    let function = |x: &[Tensor]| {
        let [seq, past] = x[0].dims()?;
        table.narrow(0, past, seq)?.sum(..)?.mul(seq.min(past))
    };
    let x = [normal_leaf([10, 5], 1)];
    assert!(two_dims(function, [1, 20])?.call(&x).map_or(true, |y| Some(&y[0]) == function(&x).ok().as_ref()));

    let graph = two_dims(|x| x[0].flatten(..)?.squeeze(0), [3, 4])?;
    assert_eq!(graph.forward(&normal_leaf([1, 1], 1))?.ndim(), 0);
    assert_eq!(graph.forward(&normal_leaf([1, 2], 1))?.shape(), [2]);
    Ok(())
}

#[test]
fn a_cache_that_grows_in_a_probe_has_its_data() -> Result<()> {
    let cache = std::cell::RefCell::new(Tensor::ones([300, 300], DType::F64)?.tril()?);
    let function = |x: &Tensor| {
        let len = x.size(0)?;
        if cache.borrow().size(0)? < len {
            cache.replace(Tensor::ones([len, len], DType::F64)?.tril()?);
        }
        cache.borrow().index(s![..len, ..len])?.matmul(x)
    };
    batched(function, 4)?;
    let x = normal_leaf([400, 6], 1);
    assert_close(&function(&x)?, &x.cumsum(0)?, 1e-12);
    Ok(())
}

#[test]
fn no_probe_passes_the_greatest_size() -> Result<()> {
    let trace = |options: TraceOptions, most: usize| {
        let function = |x: &[Tensor]| {
            assert!(x[0].size(0)? <= most);
            x[0].neg()
        };
        Graph::trace_with(function, [("x", normal_leaf([8], 0))], options.batch_dim("x", 0))
    };
    let graph = trace(TraceOptions::new().max_size("batch", 9), 9)?;
    assert_eq!(graph.forward(&normal_leaf([9], 1))?.shape(), [9]);
    assert_refused(graph.forward(&normal_leaf([10], 1)), ErrorKind::Shape, &["at most 9", "max_size"]);
    assert!(trace(TraceOptions::new().max_size("batch", 1 << 40), 1 << 40)?.to_string().contains("to 1099511627776"));
    assert_refused(trace(TraceOptions::new().max_size("batch", 7), 8), ErrorKind::Shape, &["`max_size` of 7"]);
    assert_refused(trace(TraceOptions::new().max_size("seq", 7), 8), ErrorKind::Value, &["`seq`"]);
    Ok(())
}

#[test]
fn a_resized_dim_is_open() -> Result<()> {
    let linear = InterpolateOptions::new().mode(Interpolation::Linear);
    let function = |x: &[Tensor]| x[0].interpolate(Resize::by(2.0))?.interpolate_with([8, 8], linear.clone());
    let options = TraceOptions::new().open_dim("x", 2, "height");
    let graph = Graph::trace_with(function, [("x", normal_leaf([1, 1, 4, 4], 0))], options)?;
    let x = [normal_leaf([1, 1, 7, 4], 1)];
    assert_close(&graph.call(&x)?[0], &function(&x)?, 1e-14);
    Ok(())
}
