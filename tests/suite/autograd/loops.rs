//! Loops over the rows of a tensor, whose cost must be linear in the rows. `cargo bench` has their times.

use crate::heap::asked_by;
use crate::support::*;
use wengert::autograd::detect_anomaly;
use wengert::prelude::*;

/// A function of a tensor of shape `[rows, 4]`, and the same without a loop if there is a simple one.
type Loop = (&'static str, fn(&Tensor, usize) -> Result<Tensor>, Option<fn(&Tensor) -> Result<Tensor>>);

fn sum_over(rows: usize, mut term: impl FnMut(usize) -> Result<Tensor>) -> Result<Tensor> {
    (0..rows).try_fold(Tensor::new(0.0), |sum, row| sum.add(term(row)?))
}

fn at(row: usize) -> Tensor {
    Tensor::new([row as i64])
}

const LOOPS: [Loop; 10] = [
    ("reading", |x, rows| sum_over(rows, |t| x.select(0, t)?.sin()), Some(Tensor::sin)),
    ("gathering", |x, rows| sum_over(rows, |t| x.index(s![at(t)])?.sin()), Some(Tensor::sin)),
    (
        "peeling rows off",
        |x, rows| {
            let mut rest = x.clone();
            sum_over(rows, |_| {
                let first = rest.select(0, 0)?;
                rest = rest.index(s![1..])?;
                first.sin()
            })
        },
        Some(Tensor::sin),
    ),
    (
        "real parts",
        |x, rows| {
            let z = Tensor::complex(x, &x.square()?)?;
            sum_over(rows, |t| z.real()?.select(0, t)?.mul(z.imag()?.index(s![at(t)])?))
        },
        Some(|x| x.pow(3)),
    ),
    (
        "complex views",
        |x, rows| sum_over(rows, |t| x.unflatten(1, [2, 2])?.view_as_complex()?.select(0, t)?.abs()?.square()),
        Some(Tensor::square),
    ),
    (
        "a recurrence in a buffer",
        |x, rows| {
            let states = x.zeros_like()?;
            for t in 1..rows {
                states.index_put_(s![t], states.select(0, t - 1)?.mul(x.select(0, t)?)?.cos()?)?;
            }
            Ok(states)
        },
        None,
    ),
    (
        "updating in place",
        |x, rows| {
            let states = x.copy()?;
            for t in 1..rows {
                states.select(0, t)?.mul_(states.select(0, t - 1)?)?.tanh_()?;
            }
            Ok(states)
        },
        None,
    ),
    (
        "indexed writes to a view",
        |x, rows| {
            let both = Tensor::stack([x, x], 0)?;
            let view = both.select(0, 1)?;
            for t in 1..rows {
                view.index_put_(s![at(t)], view.select(0, t - 1)?.mul(x.select(0, t)?)?.cos()?)?;
            }
            Ok(both)
        },
        None,
    ),
    (
        "indexed sums into a view",
        |x, rows| {
            let both = Tensor::stack([x, x], 1)?;
            let view = both.select(1, 0)?;
            for t in 1..rows {
                view.index_add_(0, at(t), &view.narrow(0, t - 1, 1)?.cos()?)?;
            }
            Ok(both)
        },
        None,
    ),
    (
        "an inner loop of gradient steps",
        |x, rows| {
            let mut state = x.select(0, 0)?;
            for t in 0..rows {
                let loss = state.mul(x.select(0, t)?)?.sin()?.sum(..)?;
                state = state.sub(grad_with([loss], [&state], GradOptions::new().create_graph(true))?[0].mul(0.01)?)?;
            }
            Ok(state)
        },
        None,
    ),
];

#[test]
fn their_gradients_are_right() -> Result<()> {
    let x = normal_leaf([5, 4], 0);
    for (name, run, twin) in LOOPS {
        assert_eq!(gradcheck(|t| run(&t[0], 5), [&x]).err().map(|error| error.to_string()), None, "{name}");
        assert_eq!(gradgradcheck(|t| run(&t[0], 5), [&x]).err().map(|error| error.to_string()), None, "{name}");
        if let Some(twin) = twin {
            assert_close(&run(&x, 5)?.sum(..)?, &twin(&x)?.sum(..)?, 1e-12);
        }
    }
    Ok(())
}

/// The bytes that a pass asks of the system's allocator are mostly its lists of nodes and of sparse gradients.
#[test]
fn their_memory_and_bookkeeping_are_linear_in_the_rows() -> Result<()> {
    alone(|| {
        for ((name, run, _), detects) in LOOPS.into_iter().flat_map(|each| [(each, false), (each, true)]) {
            let cost = |rows| {
                let x = normal_leaf([rows, 4], 0);
                let pass = || run(&x, rows)?.sum(..)?.backward();
                let (peak, asked) = asked_by(|| peak_of(|| if detects { detect_anomaly(pass) } else { pass() }));
                peak.map(|peak| [peak, asked])
            };
            let (short, long) = (cost(500)?, cost(5000)?);
            assert!(long[0] <= 15 * short[0] + (64 << 10), "{name}: the peak grew from {} to {}", short[0], long[0]);
            assert!(long[1] <= 25 * short[1], "{name}: the requests grew from {} to {}", short[1], long[1]);
        }
        Ok(())
    })
}

#[test]
fn an_anomaly_in_one_row_is_still_found() -> Result<()> {
    let x = leaf([[1, 2], [0, 4], [5, 6]]);
    let states = x.copy()?;
    (0..3).try_for_each(|t| states.index_put_(s![t], x.select(0, t)?.sqrt()?.mul(0)?).map(drop))?;
    assert_refused(detect_anomaly(|| states.sum(..)?.backward()), wengert::ErrorKind::Autograd, &["sqrt"]);
    Ok(())
}
