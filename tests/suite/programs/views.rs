//! Random views, taken of a tensor and of its addresses alike.

use super::machine::{Machine, Register};
use rand::prelude::*;
use wengert::Subscript;
use wengert::ndarray::{ArrayD, Axis, Dimension, IxDyn, Slice};
use wengert::prelude::*;

/// A view that would be larger is not taken.
const MOST_ELEMENTS: usize = 48;

impl Register {
    fn then(&self, call: String, tensor: Tensor, addresses: ArrayD<usize>) -> Self {
        Self { tensor, addresses, name: format!("{}.{call}", self.name) }
    }

    fn select(&self, dim: usize, index: usize) -> Result<Self> {
        let addresses = self.addresses.index_axis(Axis(dim), index).to_owned();
        Ok(self.then(format!("select({dim}, {index})"), self.tensor.select(dim, index)?, addresses))
    }

    /// Every `step`th of `len` items from `start` on, and from their far end if it is negative.
    fn slice(&self, dim: usize, start: usize, len: usize, step: isize) -> Result<Self> {
        let subscripts: Vec<_> = std::iter::repeat_n((..).into(), dim).chain([Subscript::stepped(.., step)]).collect();
        let tensor = self.tensor.narrow(dim, start, len)?.index(subscripts)?;
        let addresses = self.addresses.slice_axis(Axis(dim), Slice::from(start..start + len).step_by(step)).to_owned();
        Ok(self.then(format!("slice(dim {dim}, {start}..{};{step})", start + len), tensor, addresses))
    }

    /// Addresses of `shape`, each taken from the position in this register that `source` gives.
    fn gathered(&self, shape: &[usize], source: impl Fn(&[usize]) -> Vec<usize>) -> ArrayD<usize> {
        ArrayD::from_shape_fn(shape, |at| self.addresses[IxDyn(&source(at.slice()))])
    }
}

impl Machine {
    pub fn view(&mut self, source: &Register) -> Result<Register> {
        loop {
            if let Some(view) = self.try_view(source)?.filter(|view| view.tensor.numel() <= MOST_ELEMENTS) {
                return Ok(view);
            }
        }
    }

    /// `None` if the kind of view that is drawn does not suit `source`.
    fn try_view(&mut self, source: &Register) -> Result<Option<Register>> {
        let (Register { tensor, addresses, .. }, rng) = (source, &mut self.rng);
        let (shape, ndim) = (tensor.shape(), tensor.ndim());
        let dim = rng.random_range(0..ndim.max(1));
        Ok(Some(match rng.random_range(0..11) {
            0 | 1 if ndim > 0 => {
                let len = rng.random_range(1..=shape[dim]).max(rng.random_range(1..=shape[dim]));
                source.slice(
                    dim,
                    rng.random_range(0..=shape[dim] - len),
                    len,
                    *[1, 1, 2, -1, -2].choose(rng).unwrap(),
                )?
            }
            2 if ndim > 0 => source.select(dim, rng.random_range(0..shape[dim]))?,
            3 | 4 if ndim > 1 => {
                let mut order: Vec<_> = (0..ndim).collect();
                order.shuffle(rng);
                let addresses = addresses.clone().permuted_axes(&order[..]);
                source.then(format!("permute({order:?})"), tensor.permute(order)?, addresses)
            }
            5 if ndim > 1 => {
                let (dim2, offset) = ((dim + rng.random_range(1..ndim)) % ndim, rng.random_range(-1..=1i64));
                let (down, right) = (usize::from(offset < 0), usize::from(offset > 0));
                let len = (shape[dim] - down).min(shape[dim2] - right);
                let others: Vec<_> = (0..ndim).filter(|other| ![dim, dim2].contains(other)).collect();
                let sizes: Vec<_> = others.iter().map(|&other| shape[other]).chain([len]).collect();
                let addresses = source.gathered(&sizes, |at| {
                    let mut from = vec![0; ndim];
                    others.iter().zip(at).for_each(|(&other, &index)| from[other] = index);
                    (from[dim], from[dim2]) = (at[ndim - 2] + down, at[ndim - 2] + right);
                    from
                });
                let diagonal = tensor.diagonal_with(DiagonalOptions::new().offset(offset).dim1(dim).dim2(dim2))?;
                let view = source.then(format!("diagonal(offset {offset}, dims {dim} {dim2})"), diagonal, addresses);
                return Ok((len > 0).then_some(view));
            }
            6 if (1..4).contains(&ndim) => {
                let (size, step) = (rng.random_range(1..=shape[dim]), rng.random_range(1..4));
                let mut sizes = [shape, &[size]].concat();
                sizes[dim] = (shape[dim] - size) / step + 1;
                let addresses = source.gathered(&sizes, |at| {
                    let mut from = at[..ndim].to_vec();
                    from[dim] = at[dim] * step + at[ndim];
                    from
                });
                source.then(format!("unfold({dim}, {size}, {step})"), tensor.unfold(dim, size, step)?, addresses)
            }
            7 if ndim < 4 => {
                let mut sizes = shape.to_vec();
                sizes.insert(dim, rng.random_range(1..3));
                let addresses = addresses.view().insert_axis(Axis(dim)).broadcast(&sizes[..]).unwrap().to_owned();
                source.then(
                    format!("unsqueeze({dim}).expand({sizes:?})"),
                    tensor.unsqueeze(dim)?.expand(sizes)?,
                    addresses,
                )
            }
            8 if tensor.is_contiguous() => {
                let sizes: Vec<usize> = (0..2).map(|_| rng.random_range(1..4)).collect();
                let strides: Vec<usize> = (0..2).map(|_| rng.random_range(0..5)).collect();
                let position = |at: &[usize]| at[0] * strides[0] + at[1] * strides[1];
                let flat: Vec<_> = addresses.iter().copied().collect();
                if position(&[sizes[0] - 1, sizes[1] - 1]) >= flat.len() {
                    return Ok(None);
                }
                let addresses = ArrayD::from_shape_fn(&sizes[..], |at| flat[position(at.slice())]);
                source.then(
                    format!("as_strided({sizes:?}, {strides:?})"),
                    tensor.as_strided(sizes, strides)?,
                    addresses,
                )
            }
            9 | 10 => self.reshape(source)?,
            _ => return Ok(None),
        }))
    }

    /// Whether a reshape aliases is promised only for a contiguous tensor, so any other result is copied.
    fn reshape(&mut self, source: &Register) -> Result<Register> {
        let (mut sizes, mut left) = (Vec::new(), source.tensor.numel());
        for _ in 0..self.rng.random_range(0..3) {
            sizes.push((1..=left).filter(|size| left % size == 0).choose(&mut self.rng).unwrap());
            left /= sizes[sizes.len() - 1];
        }
        sizes.push(left);
        let addresses = source.addresses.to_shape(&sizes[..]).unwrap().to_owned();
        let view = source.then(format!("reshape({sizes:?})"), source.tensor.reshape(sizes)?, addresses);
        if source.tensor.is_contiguous() {
            return Ok(view);
        }
        Ok(self.allocate(format!("{}.copy()", view.name), self.read(&view), view.tensor.copy()?))
    }

    /// A view that broadcasts to `shape`. It often overlaps `near`.
    pub fn operand(&mut self, shape: &[usize], near: &Register) -> Result<Register> {
        let mut operand = if self.rng.random_bool(0.3) { near.clone() } else { self.pick() };
        if self.rng.random_bool(0.5) {
            operand = self.view(&operand)?;
        }
        while operand.tensor.ndim() > shape.len() {
            operand = operand.select(0, self.rng.random_range(0..operand.tensor.shape()[0]))?;
        }
        for (dim, &wanted) in shape[shape.len() - operand.tensor.ndim()..].iter().enumerate() {
            let size = operand.tensor.shape()[dim];
            let (len, step) = (if size >= wanted { wanted } else { 1 }, if self.rng.random_bool(0.2) { -1 } else { 1 });
            if (len, step) != (size, 1) {
                operand = operand.slice(dim, self.rng.random_range(0..=size - len), len, step)?;
            }
        }
        Ok(operand)
    }
}
