//! Random writes, made to a tensor and to the model alike.

use super::machine::{Machine, Register};
use rand::prelude::*;
use std::collections::HashSet;
use wengert::Complex;
use wengert::ndarray::{ArrayD, Axis, Zip};
use wengert::prelude::*;

type Unary = (&'static str, fn(&Tensor) -> Result<Tensor>, fn(f64) -> f64);
type Binary = (&'static str, fn(&Tensor, &Tensor) -> Result<Tensor>, fn(f64, f64) -> f64);

const UNARY: [Unary; 5] = [
    ("sin_()", Tensor::sin_, f64::sin),
    ("tanh_()", Tensor::tanh_, f64::tanh),
    ("neg_()", Tensor::neg_, |x| -x),
    ("mul_(0.7)", |x| x.mul_(0.7), |x| x * 0.7),
    ("fill_(0.25)", |x| x.fill_(0.25), |_| 0.25),
];

const BINARY: [Binary; 6] = [
    ("add_", |x, y| x.add_(y), |x, y| x + y),
    ("sub_", |x, y| x.sub_(y), |x, y| x - y),
    ("mul_", |x, y| x.mul_(y), |x, y| x * y),
    ("copy_", |x, y| x.copy_(y), |_, y| y),
    ("addcmul_ with its own sine", |x, y| x.addcmul_(y, &x.sin()?), |x, y| x + y * x.sin()),
    ("mul_into itself", |x, y| y.mul_into(x, &mut x.clone()).map(|()| x.clone()), |x, y| x * y),
];

impl Machine {
    /// Stores in row-major order, so that the last value for an address wins.
    fn store(&mut self, addresses: &ArrayD<usize>, values: &ArrayD<f64>, combine: impl Fn(f64, f64) -> f64) {
        for (&address, &value) in addresses.iter().zip(values.broadcast(addresses.shape()).unwrap()) {
            self.memory[address] = combine(self.memory[address], value);
        }
    }

    /// A register or a new view of one, in which no address comes twice.
    fn target(&mut self) -> Result<Register> {
        loop {
            let mut target = self.pick();
            for _ in 0..self.rng.random_range(0..3) {
                target = self.view(&target)?;
            }
            if target.addresses.iter().collect::<HashSet<_>>().len() == target.addresses.len() {
                return Ok(target);
            }
        }
    }

    pub fn write(&mut self) -> Result<()> {
        let target = self.target()?;
        let Register { tensor, addresses, name } = &target;
        match self.rng.random_range(0..12) {
            0 | 1 => {
                let (call, on_tensor, on_number) = UNARY.choose(&mut self.rng).unwrap();
                self.lines.push(format!("{name}.{call}"));
                self.store(addresses, &self.read(&target), |_, x| on_number(x));
                on_tensor(tensor)
            }
            2 | 3 if tensor.ndim() > 0 => {
                let (dim, picks) = self.picks(tensor.shape());
                let picked = addresses.select(Axis(dim), &picks);
                self.put(&target, format!("dim {dim}, {picks:?}"), Self::along(dim, &picks), picked)
            }
            4 => {
                let mask = addresses.map(|_| self.rng.random_bool(0.5));
                let picked: Vec<_> = addresses.iter().zip(&mask).filter(|pair| *pair.1).map(|pair| *pair.0).collect();
                if picked.is_empty() {
                    return Ok(());
                }
                let picked = ArrayD::from_shape_vec(vec![picked.len()], picked).unwrap();
                self.put(&target, "a mask".into(), vec![Tensor::from(mask).into()], picked)
            }
            5 if tensor.ndim() == 2 => {
                let value = self.operand(&[], &target)?;
                self.lines.push(format!("{name}.fill_diagonal_({})", value.name));
                self.store(&addresses.diag().into_dyn().to_owned(), &self.read(&value), |_, new| new);
                tensor.fill_diagonal_(&value.tensor)
            }
            6 if tensor.ndim() > 0 => {
                let (dim, mut sums) = (self.rng.random_range(0..tensor.ndim()), self.read(&target));
                self.lines.push(format!("{name}.cumsum_({dim})"));
                sums.accumulate_axis_inplace(Axis(dim), |earlier, sum| *sum += earlier);
                self.store(addresses, &sums, |_, new| new);
                tensor.cumsum_(dim)
            }
            7 if !self.complex.is_empty() => self.multiply_complex_rows(),
            _ => {
                let (call, on_tensors, on_numbers) = BINARY.choose(&mut self.rng).unwrap();
                let operand = self.operand(tensor.shape(), &target)?;
                self.lines.push(format!("{name}.{call}({})", operand.name));
                self.store(addresses, &self.read(&operand), on_numbers);
                on_tensors(tensor, &operand.tensor)
            }
        }
        .map(drop)
    }

    fn put(
        &mut self,
        target: &Register,
        description: String,
        subscripts: Vec<wengert::Subscript>,
        picked: ArrayD<usize>,
    ) -> Result<Tensor> {
        let (values, accumulate) = (self.operand(picked.shape(), target)?, self.rng.random_bool(0.5));
        self.lines
            .push(format!("{}.index_put_([{description}], {}, accumulate {accumulate})", target.name, values.name));
        self.store(&picked, &self.read(&values), |old, new| if accumulate { old + new } else { new });
        target.tensor.index_put_with_(subscripts, &values.tensor, IndexPutOptions::new().accumulate(accumulate))
    }

    /// Multiplies one row of the complex tensor by one, which may be the same.
    fn multiply_complex_rows(&mut self) -> Result<Tensor> {
        let (complex, pairs) = self.complex[0].clone();
        let (row, by) = (self.rng.random_range(0..2usize), self.rng.random_range(0..2usize));
        self.lines.push(format!("complex(r1).select(0, {row}).mul_(complex(r1).select(0, {by}))"));
        let (old, addresses) = (self.read(&pairs), pairs.addresses.index_axis(Axis(0), row));
        Zip::indexed(addresses.into_dimensionality::<wengert::ndarray::Ix2>().unwrap()).for_each(
            |(column, part), &address| {
                let [a, b] = [row, by].map(|row| Complex::new(old[[row, column, 0]], old[[row, column, 1]]));
                self.memory[address] = [(a * b).re, (a * b).im][part];
            },
        );
        complex.select(0, row)?.mul_(complex.select(0, by)?)
    }
}
