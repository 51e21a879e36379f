//! Seeded arguments: mostly plausible, so that a call gets past its first check, and sometimes extreme.

use crate::support::{FLOATS, Layout, all_dtypes, difference};
use rand::prelude::*;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::{self, Debug, Display};
use std::ops::RangeInclusive;
use wengert::prelude::*;
use wengert::{Complex, Ellipsis, Scalar, Subscript};

/// Each is too much to allocate, and so is the quotient of any two unless it is small.
const HUGE: [usize; 7] = [(1 << 31) - 1, 1 << 31, 1 << 32, 1 << 59, 1 << 62, (1 << 63) - 2, (1 << 63) - 1];

const EXTREME_FLOATS: [f64; 14] = {
    let (nan, infinity) = (f64::NAN, f64::INFINITY);
    [nan, nan, infinity, -infinity, 0.0, -0.0, -1.0, 1.0, f64::MAX, f64::MIN, 5e-324, 1e-30, 1e19, -3e9]
};

/// Draws the arguments of one call, and keeps a record of them.
pub struct ArgSampler {
    title: String,
    echoes: bool,
    rng: RefCell<SmallRng>,
    /// The chance that a draw departs from what the call expects.
    wildness: f64,
    /// The dtype of most tensors of numbers.
    dtype: DType,
    tracks: bool,
    /// Whether most sizes become zero or huge.
    is_hollow: bool,
    /// What each size became. Dims of one size tend to be one dim of the op, so they change together.
    sizes: RefCell<BTreeMap<usize, usize>>,
    notes: RefCell<Vec<String>>,
    /// Each tensor, and a copy of it as it was drawn.
    tensors: RefCell<Vec<(Tensor, Tensor)>>,
    leaves: RefCell<Vec<Tensor>>,
}

impl Display for ArgSampler {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, with {}", self.title, self.notes.borrow().join(", "))?;
        let values = |x: &Tensor| x.to_vec::<Complex<f64>>().unwrap().iter().take(24).map(|z| z.re).collect::<Vec<_>>();
        self.tensors.borrow().iter().try_for_each(|(_, drawn)| write!(f, "\n  {:?}", values(drawn)))
    }
}

impl ArgSampler {
    pub fn new(name: &str, seed: u64, echoes: bool) -> Self {
        let mut rng =
            SmallRng::seed_from_u64(name.bytes().fold(seed, |hash, byte| hash.wrapping_mul(257) ^ byte as u64));
        manual_seed(rng.random());
        let dtypes = if rng.random_bool(0.6) { FLOATS.to_vec() } else { all_dtypes() };
        let sampler = Self {
            title: format!("`{name}` at WENGERT_TEST_SEED={seed}"),
            echoes,
            wildness: *[0.05, 0.15, 0.3].choose(&mut rng).unwrap(),
            dtype: *dtypes.choose(&mut rng).unwrap(),
            tracks: rng.random_bool(0.6),
            is_hollow: rng.random_bool(0.15),
            rng: RefCell::new(rng),
            sizes: RefCell::default(),
            notes: RefCell::default(),
            tensors: RefCell::default(),
            leaves: RefCell::default(),
        };
        sampler.echo(&sampler.title);
        sampler
    }

    pub fn echo(&self, line: &str) {
        if self.echoes {
            println!("{line}");
        }
    }

    /// How a tensor differs from what it was when drawn, if any does.
    pub fn change(&self) -> Option<String> {
        self.tensors.borrow().iter().find_map(|(tensor, drawn)| difference(tensor, drawn, 0.0))
    }

    pub fn leaves(&self) -> Vec<Tensor> {
        self.leaves.borrow().clone()
    }

    fn note<T: Debug>(&self, value: T) -> T {
        let note = format!("{value:?}");
        self.echo(&note);
        self.notes.borrow_mut().push(note);
        value
    }

    pub fn chance(&self, probability: f64) -> bool {
        self.rng.borrow_mut().random_bool(probability)
    }

    fn is_wild(&self) -> bool {
        self.chance(self.wildness)
    }

    fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices.choose(&mut self.rng.borrow_mut()).unwrap().clone()
    }

    fn between(&self, range: RangeInclusive<i64>) -> i64 {
        self.rng.borrow_mut().random_range(range)
    }

    fn below(&self, end: usize) -> usize {
        self.rng.borrow_mut().random_range(0..end)
    }

    fn extreme_int(&self) -> i64 {
        match self.below(8) {
            0..3 => self.pick(&HUGE) as i64,
            3 => -(self.pick(&HUGE) as i64),
            4 => self.pick(&[i64::MIN, i64::MIN, i8::MIN.into(), i8::MAX.into()]),
            5 => self.between(-9..=9),
            _ => self.between(-1..=0),
        }
    }

    fn int_near(&self, usual: RangeInclusive<i64>) -> i64 {
        if self.is_wild() { self.extreme_int() } else { self.between(usual) }
    }

    fn float_near(&self, low: f64, high: f64) -> f64 {
        let usual = low + (high - low) * self.between(0..=8) as f64 / 8.0;
        if self.is_wild() { self.pick(&EXTREME_FLOATS) } else { usual }
    }

    /// `len`, or now and then another length.
    fn len_near(&self, len: usize) -> usize {
        if self.chance(self.wildness / 3.0) { self.pick(&[0, 1, 2, 3, 4, 5, 65]) } else { len }
    }
}

/// Numbers and choices.
impl ArgSampler {
    pub fn flag(&self) -> bool {
        self.note(self.chance(0.5))
    }

    pub fn one_of<T: Clone + Debug, const N: usize>(&self, choices: [T; N]) -> T {
        self.note(self.pick(&choices))
    }

    pub fn dtype(&self) -> DType {
        self.note(if self.is_wild() { self.pick(&all_dtypes()) } else { self.dtype })
    }

    /// The dtype of the `autocast` scope, where `f32` casts nothing.
    pub fn precision(&self) -> DType {
        if self.chance(0.1) { self.note(DType::BF16) } else { DType::F32 }
    }

    pub fn int(&self, usual: RangeInclusive<i64>) -> i64 {
        self.note(self.int_near(usual))
    }

    /// Negative extremes become sizes past `i64::MAX`.
    pub fn size(&self, usual: RangeInclusive<i64>) -> usize {
        self.note(self.int_near(usual) as usize)
    }

    /// Usually `len` integers.
    pub fn ints(&self, len: usize, usual: RangeInclusive<i64>) -> Vec<i64> {
        let same = self.chance(0.2).then(|| self.int_near(usual.clone()));
        self.note((0..self.len_near(len)).map(|_| same.unwrap_or_else(|| self.int_near(usual.clone()))).collect())
    }

    pub fn shape(&self) -> Vec<i64> {
        self.ints(self.below(5), 0..=4)
    }

    pub fn float(&self, low: f64, high: f64) -> f64 {
        self.note(self.float_near(low, high))
    }

    /// A probability, a tolerance or the like.
    pub fn fraction(&self) -> f64 {
        self.float(0.0, 1.0)
    }

    /// The order of a norm.
    pub fn order(&self) -> f64 {
        self.float(-1.0, 3.0)
    }

    pub fn scalar(&self) -> Scalar {
        self.note(match self.below(16) {
            0 => Scalar::Bool(self.chance(0.5)),
            1 => Scalar::Complex(Complex::new(self.float_near(-2.0, 2.0), self.float_near(0.0, 1.0))),
            2 => Scalar::Int(self.pick(&[i128::MIN, i128::MAX, u64::MAX.into(), i64::MIN.into(), i32::MIN.into()])),
            3 => Scalar::Float(self.pick(&EXTREME_FLOATS)),
            4..8 => Scalar::Float(self.float_near(-2.0, 2.0)),
            _ => Scalar::Int(self.int_near(-2..=4).into()),
        })
    }

    /// Half the time `options` with one more set.
    pub fn maybe<O>(&self, options: O, set: impl FnOnce(O) -> O) -> O {
        if self.flag() { set(options) } else { options }
    }
}

/// Arguments that suit the first tensor of the call.
impl ArgSampler {
    pub fn first(&self) -> Tensor {
        self.tensors.borrow()[0].0.clone()
    }

    fn first_shape(&self) -> Vec<usize> {
        self.tensors.borrow().first().map_or_else(Vec::new, |(first, _)| first.shape().to_vec())
    }

    pub fn rank(&self) -> usize {
        self.first_shape().len()
    }

    pub fn dim(&self) -> i64 {
        let rank = self.rank().max(1) as i64;
        self.int(-rank..=rank - 1)
    }

    /// Usually `len` different dims.
    pub fn dims_of(&self, len: usize) -> Vec<i64> {
        let rank = self.rank() as i64;
        let mut dims: Vec<_> = (0..rank).map(|dim| dim - rank * self.between(0..=1)).collect();
        dims.shuffle(&mut self.rng.borrow_mut());
        dims.resize(self.len_near(len), 0);
        self.note(dims.into_iter().map(|dim| self.int_near(dim..=dim)).collect())
    }

    pub fn dims(&self) -> Vec<i64> {
        self.dims_of(self.below(self.rank() + 1))
    }

    /// Usually the last `len` sizes.
    pub fn last_sizes(&self, len: usize) -> Vec<i64> {
        let shape = self.first_shape();
        let sizes = shape[shape.len().saturating_sub(len)..].iter().map(|&size| size as i64);
        self.note(sizes.map(|size| self.int_near(size..=size)).collect())
    }

    /// Usually the shape, with a dim before it or with one of its sizes as -1.
    pub fn similar_shape(&self) -> Vec<i64> {
        let mut shape = [self.ints(self.below(2), 1..=2), self.last_sizes(self.rank())].concat();
        if let Some(size) = shape.get_mut(self.below(6)) {
            *size = -1;
        }
        self.note(shape)
    }

    pub fn subscripts(&self) -> Vec<Subscript> {
        let (bound, step) = (|| self.int_near(-3..=3), || self.int_near(1..=2) * self.between(0..=7).min(1));
        let subscript = |size: usize| match self.below(10) {
            0 => self.note(NewAxis.into()),
            1 => self.note(Ellipsis.into()),
            2 => self.note(self.int_near(-1..=1).into()),
            3 => self.note(Subscript::stepped(bound()..bound(), step())),
            4 => self.note(Subscript::stepped(bound()..=bound(), step().wrapping_neg())),
            5 => self.note(Subscript::stepped(.., step())),
            6 => self.mask(&[size]).into(),
            7 => self.indices(&[2, 1], 2).into(),
            _ => self.indices(&[2], 2).into(),
        };
        let mut sizes = self.first_shape();
        sizes.resize(self.len_near(self.below(sizes.len() + 1)), 1);
        sizes.into_iter().map(subscript).collect()
    }

    /// An equation of `einsum` for two operands.
    pub fn equation(&self) -> String {
        let usual = ["ij,ij->ij", "ij,jk->ik", "...j,...j", "ii,i...->...", "ij,kl", "i...,...k->k...i"];
        let equation =
            if self.is_wild() { self.pick(&["", ",", ",->", "...,...", "ii,jj->"]) } else { self.pick(&usual) };
        let typo = |own: char| match self.chance(self.wildness / 3.0) {
            true => self.pick(&["", "i", "j", "Z", ".", "...", ",", "-", ">", "->", " ", "é", "0"]).into(),
            false => own.to_string(),
        };
        self.note(equation.chars().map(typo).collect())
    }
}

/// Tensors. Each takes the shape that the call expects, and may depart from it.
impl ArgSampler {
    fn any_size(&self) -> usize {
        if self.chance(0.2) { self.pick(&HUGE) } else { self.pick(&[0, 0, 0, 1, 1, 1, 2, 3, 4, 5, 9, 17, 70]) }
    }

    fn any_shape(&self) -> Vec<usize> {
        (0..self.pick(&[0, 1, 1, 2, 2, 2, 3, 3, 4, 5])).map(|_| 1 + self.below(4)).collect()
    }

    fn shape_near(&self, usual: &[usize]) -> Vec<usize> {
        let mut sizes = self.sizes.borrow_mut();
        let resized = |size| match self.is_hollow {
            true => self.pick(&[0, size, size, self.pick(&HUGE)]),
            false if self.is_wild() => self.any_size(),
            false => size,
        };
        let mut shape: Vec<_> = usual.iter().map(|&size| *sizes.entry(size).or_insert_with(|| resized(size))).collect();
        if self.is_wild() {
            let dim = self.below(shape.len() + 1);
            match self.below(12) {
                0..4 if dim < shape.len() => shape[dim] = self.any_size(),
                0..7 if dim < shape.len() => drop(shape.remove(dim)),
                7 | 8 => shape = self.any_shape(),
                9 if shape.len() < 63 => shape = [vec![1; 63 + self.below(2) - shape.len()], shape].concat(),
                _ => shape.insert(dim, self.any_size()),
            }
        }
        shape.truncate(64);
        // Only an empty tensor can be huge.
        if shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size)) > 1 << 13 {
            let dim = self.below(shape.len());
            let dim = if shape[dim] > 1 << 13 { (dim + 1) % shape.len() } else { dim };
            shape[dim] = 0;
            sizes.extend(usual.get(dim).map(|&size| (size, 0)));
        }
        // Its other sizes must still have a product.
        while shape.iter().try_fold(1, |count: i64, &size| count.checked_mul(size.max(1) as i64)).is_none() {
            let largest = shape.iter_mut().max().unwrap();
            *largest = if *largest > 1 << 32 { *largest / 2 } else { 1 };
        }
        shape
    }

    /// `tensor`, or its values in another layout if there is room for that.
    pub fn laid_out(&self, tensor: Tensor) -> Tensor {
        Layout::ALL.get(self.below(10)).and_then(|layout| layout.of(&tensor).ok()).unwrap_or(tensor)
    }

    fn filled(&self, shape: &[usize], dtype: DType, usual: &[f64]) -> Result<Tensor> {
        let extremes = if self.is_wild() { self.pick(&[0.1, 0.5, 1.0]) } else { 0.0 };
        let usual = usual.iter().copied().chain(usual.is_empty().then_some(0.0)).cycle().take(shape.iter().product());
        let float = |x| if self.chance(extremes) { self.pick(&EXTREME_FLOATS) } else { x };
        let int = |x: f64| if self.chance(extremes) { self.extreme_int() } else { x.round() as i64 };
        let values = match dtype {
            _ if dtype.is_float() => Tensor::from_vec(usual.map(float).collect(), shape),
            _ if dtype.is_complex() => {
                Tensor::from_vec(usual.map(|x| Complex::new(float(x), float(0.5))).collect(), shape)
            }
            _ => Tensor::from_vec(usual.map(int).collect(), shape),
        };
        values?.to(dtype)
    }

    /// A tensor that is usually of this shape, with these values, and of `dtype` or else the call's dtype of numbers.
    pub fn tensor(&self, shape: &[usize], dtype: Option<DType>, values: &[f64]) -> Tensor {
        let dtype =
            if self.chance(self.wildness / 2.0) { self.pick(&all_dtypes()) } else { dtype.unwrap_or(self.dtype) };
        let shape = self.shape_near(shape);
        let mut stored = shape.clone();
        if self.chance(0.1) {
            stored.iter_mut().filter(|size| **size > 0 && self.chance(0.5)).for_each(|size| *size = 1);
        }
        let mut tensor = self.filled(&stored, dtype, values).unwrap();
        if self.tracks && self.chance(if dtype.is_float() || dtype.is_complex() { 0.8 } else { 0.1 }) {
            tensor = tensor.requires_grad_(true).unwrap_or(tensor);
            self.leaves.borrow_mut().extend(tensor.requires_grad().then(|| tensor.clone()));
            // A leaf cannot be written to.
            tensor = if self.chance(0.7) { tensor.copy().unwrap() } else { tensor };
        }
        tensor = self.laid_out(tensor);
        if stored != shape {
            tensor = tensor.expand(shape).unwrap();
        }
        let tracked = if tensor.requires_grad() { "tracked " } else { "" };
        self.note(format_args!("{tracked}{dtype} {:?} by {:?}", tensor.shape(), tensor.strides()));
        self.tensors.borrow_mut().push((tensor.clone(), tensor.detach().copy().unwrap()));
        tensor
    }

    fn of_values(&self, shape: &[usize], dtype: Option<DType>, value: impl Fn() -> f64) -> Tensor {
        self.tensor(shape, dtype, &[(); 13].map(|()| value()))
    }

    pub fn of(&self, shape: &[usize]) -> Tensor {
        self.of_values(shape, None, || self.between(-12..=12) as f64 / 4.0)
    }

    pub fn fractions(&self, shape: &[usize]) -> Tensor {
        self.of_values(shape, None, || self.between(0..=8) as f64 / 8.0)
    }

    pub fn indices(&self, shape: &[usize], end: usize) -> Tensor {
        self.of_values(shape, Some(DType::I64), || self.below(end) as f64)
    }

    pub fn exactly(&self, indices: &[f64]) -> Tensor {
        self.tensor(&[indices.len()], Some(DType::I64), indices)
    }

    pub fn mask(&self, shape: &[usize]) -> Tensor {
        self.of_values(shape, Some(DType::Bool), || self.below(2) as f64)
    }

    pub fn any(&self) -> Tensor {
        self.of(&self.any_shape())
    }

    /// Up to three tensors of one shape.
    pub fn several(&self) -> Vec<Tensor> {
        let shape = self.any_shape();
        (0..self.below(4)).map(|_| self.of(&shape)).collect()
    }

    /// A tensor of shape `[first, second]` and then `size` for each of `rank` dims.
    pub fn spatial(&self, [first, second]: [usize; 2], size: usize, rank: usize) -> Tensor {
        self.of(&[vec![first, second], vec![size; rank]].concat())
    }
}
