//! LSTM and GRU over a whole sequence. A recorded pass goes through the twin, so it is held to the kernel here.

use super::*;
use crate::support::{alone, assert_close};
use wengert::{manual_seed, set_num_threads};

fn joined(results: &[Tensor]) -> Result<Tensor> {
    Tensor::cat(results.iter().map(|result| result.flatten(..)).collect::<Result<Vec<_>>>()?, 0)
}

/// The results of `run`, and the gradients of `inputs` and `parameters`.
fn through(run: Function, inputs: &[Tensor], parameters: &[Tensor], recorded: bool) -> Result<Vec<Tensor>> {
    let y = run(inputs)?;
    let options = GradOptions::new().gradients([normal(y.shape(), 9)]).create_graph(recorded);
    Ok([grad_with([&y], inputs.iter().chain(parameters), options)?, vec![y]].concat())
}

/// What [`through`] gives for a bidirectional LSTM and GRU of these sizes.
fn both_cells([times, batch, features, size]: [usize; 4], dtype: DType, recorded: bool) -> Result<Vec<Tensor>> {
    manual_seed(0);
    let lstm = nn::Lstm::new_with(features, size, nn::LstmOptions::new().bidirectional(true).dtype(dtype))?;
    let gru = nn::Gru::new_with(features, size, nn::GruOptions::new().bidirectional(true).dtype(dtype))?;
    let inputs = [
        normal(&[batch, times, features], 1).transpose(0, 1)?,
        normal(&[2, batch, size], 2),
        normal(&[2, batch, size], 3),
    ]
    .map(|input| input.to(dtype).unwrap().with_grad());
    let run_lstm = |t: &[Tensor]| {
        let (outputs, (hidden, cell)) = lstm.forward(&t[0], Some(&(t[1].clone(), t[2].clone())))?;
        joined(&[outputs, hidden, cell])
    };
    let run_gru = |t: &[Tensor]| joined(&<[Tensor; 2]>::from(gru.forward(&t[0], Some(&t[1]))?));
    assert_eq!(no_grad(|| run_lstm(&inputs))?, run_lstm(&inputs)?);
    assert_eq!(no_grad(|| run_gru(&inputs))?, run_gru(&inputs)?);
    let of_lstm = through(&run_lstm, &inputs, &lstm.parameters(), recorded)?;
    Ok([of_lstm, through(&run_gru, &inputs[..2], &gru.parameters(), recorded)?].concat())
}

/// One unit; rows that threads share; and few rows of many units, where they share each step.
const SIZES: [[usize; 4]; 3] = [[1, 1, 1, 1], [5, 35, 7, 37], [2, 3, 5, 270]];

#[test]
fn the_kernels_gradients_are_those_of_the_twin() -> Result<()> {
    for (dtype, tolerance) in [(DType::F64, 1e-12), (DType::F32, 1e-5), (DType::BF16, 5e-2)] {
        for sizes in SIZES {
            for (actual, expected) in both_cells(sizes, dtype, false)?.iter().zip(both_cells(sizes, dtype, true)?) {
                assert_eq!(actual.dtype(), dtype);
                assert_close(actual, &expected, tolerance);
            }
        }
    }
    Ok(())
}

#[test]
fn the_thread_count_changes_no_bit() -> Result<()> {
    alone(|| {
        let at = |threads| {
            set_num_threads(threads);
            SIZES.map(|sizes| both_cells(sizes, DType::F32, false).unwrap())
        };
        let expected = at(1);
        assert!([2, 3, 8].into_iter().all(|threads| at(threads) == expected));
        Ok(())
    })
}

#[test]
fn second_derivatives_hold_when_one_tensor_is_two_of_the_inputs() -> Result<()> {
    manual_seed(0);
    let gru = nn::Gru::new_with(2, 2, nn::GruOptions::new().bias(false).dtype(DType::F64))?;
    let run = |t: &[Tensor]| Ok(gru.forward(&t[0], Some(&t[0].narrow(0, 0, 1)?))?.1);
    wengert::autograd::gradgradcheck(run, &[normal(&[3, 2, 2], 0).to(DType::F64)?.with_grad()])
}
