//! Writing ONNX nodes as one would call tensor ops.

use crate::proto::{self, Attribute};
use crate::tensors::{code_of, encode};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::slice;
use wengert_core::{Array, DType, Result, Scalar, dtype};
use wengert_graph::raw::SymInt;
use wengert_ops::raw;

/// Lists attributes, as in `attributes![axis = 1, keepdims = true]`.
macro_rules! attributes {
    ($($name:ident = $value:expr),* $(,)?) => {
        vec![$($crate::proto::Attribute::new(stringify!($name), $value)),*]
    };
}

pub(super) use attributes;

#[derive(Default)]
pub(super) struct Builder {
    /// The name of each wire. Generated names start with `%`, which no port name of a traced graph does.
    names: RefCell<Vec<String>>,
    nodes: RefCell<Vec<proto::Node>>,
    constants: RefCell<Vec<(usize, Array)>>,
    /// For each open dim, the wire of a vector that holds its size.
    dims: RefCell<BTreeMap<usize, usize>>,
}

/// A value in the model.
#[derive(Clone, Copy)]
pub(super) struct Wire<'a> {
    pub builder: &'a Builder,
    id: usize,
    pub dtype: DType,
    /// The wire's value, if it is a 0-d constant.
    pub known: Option<Scalar>,
}

/// Sizes or dims as an attribute takes them.
pub(super) fn signed(sizes: impl IntoIterator<Item = usize>) -> Vec<i64> {
    sizes.into_iter().map(|size| size as i64).collect()
}

/// The dtype to compute in. As in our kernels, it has at least 32 bits; many operators take no narrower one.
pub(super) fn compute_dtype(dtype: DType) -> DType {
    if dtype.size() < 4 && !dtype.is_float() { DType::I32 } else { dtype::widened(dtype) }
}

impl Builder {
    pub(super) fn named(&self, name: &str, dtype: DType) -> Wire<'_> {
        let mut names = self.names.borrow_mut();
        names.push(name.into());
        Wire { builder: self, id: names.len() - 1, dtype, known: None }
    }

    pub(super) fn fresh(&self, dtype: DType) -> Wire<'_> {
        let name = format!("%{}", self.names.borrow().len());
        self.named(&name, dtype)
    }

    /// An input that is `None` is left out.
    pub(super) fn node(&self, op_type: &str, inputs: &[Option<Wire>], outputs: &[Wire], attribute: Vec<Attribute>) {
        let name = |wire: &Wire| self.names.borrow()[wire.id].clone();
        let input = inputs.iter().map(|input| input.as_ref().map(name).unwrap_or_default()).collect();
        let output = outputs.iter().map(name).collect();
        self.nodes.borrow_mut().push(proto::Node {
            op_type: op_type.into(),
            input,
            output,
            attribute,
            ..Default::default()
        });
    }

    pub(super) fn constant(&self, array: Array) -> Wire<'_> {
        let wire = Wire { known: (array.ndim() == 0).then(|| array.first()), ..self.fresh(array.dtype()) };
        self.constants.borrow_mut().push((wire.id, array));
        wire
    }

    pub(super) fn number(&self, number: impl Into<Scalar>, dtype: DType) -> Wire<'_> {
        self.constant(Array::scalar(number.into(), dtype))
    }

    pub(super) fn ints(&self, values: &[i64]) -> Wire<'_> {
        let wire = self.fresh(DType::I64);
        let raw_data = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        let value = proto::Tensor {
            dims: signed([values.len()]),
            data_type: code_of(DType::I64),
            raw_data,
            ..Default::default()
        };
        self.node("Constant", &[], &[wire], attributes![value = value]);
        wire
    }

    /// Records that the size of the open `dim` can be read at `position` in the shape of `input`.
    pub(super) fn find_dim(&self, dim: usize, input: Wire, position: usize) {
        let size = || input.op_with("Shape", &[], attributes![start = position as i64, end = position as i64 + 1]).id;
        self.dims.borrow_mut().entry(dim).or_insert_with(size);
    }

    /// `sizes` as a vector in the model. Each product of open dims is multiplied by its vector of coefficients, and
    /// these terms are summed.
    pub(super) fn sizes(&self, sizes: &[SymInt]) -> Wire<'_> {
        let mut terms = BTreeMap::from([(&[][..], vec![0; sizes.len()])]);
        for (position, size) in sizes.iter().enumerate() {
            for (dims, coefficient) in size.terms() {
                let coefficient = coefficient.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
                terms.entry(dims).or_insert_with(|| vec![0; sizes.len()])[position] = coefficient;
            }
        }
        let term = |(dims, coefficients): (&[usize], Vec<i64>)| {
            dims.iter()
                .fold(self.ints(&coefficients), |term, dim| term.mul(Wire { id: self.dims.borrow()[dim], ..term }))
        };
        terms.into_iter().map(term).reduce(Wire::add).expect("there is a constant term")
    }

    /// `size` as a 0-d value in the model.
    pub(super) fn size(&self, size: &SymInt) -> Wire<'_> {
        size.number()
            .map_or_else(|| self.sizes(slice::from_ref(size)).reshape(&[]), |size| self.number(size, DType::I64))
    }

    /// `0..len` along a dim that has `trailing` dims of size one after it.
    pub(super) fn range(&self, len: &SymInt, trailing: usize) -> Wire<'_> {
        let range = self.size(len).iota();
        if trailing == 0 { range } else { range.op("Unsqueeze", &[self.ints(&signed(1..=trailing))]) }
    }

    /// The nodes, in an order in which they can run.
    pub(super) fn finish(&self) -> Result<Vec<proto::Node>> {
        let others = self.nodes.take();
        for (id, array) in self.constants.take() {
            let wire = Wire { builder: self, id, dtype: array.dtype(), known: None };
            self.node("Constant", &[], &[wire], attributes![value = encode("", &raw::tensor(array))?]);
        }
        Ok(self.nodes.take().into_iter().chain(others).collect())
    }
}

impl Wire<'_> {
    pub(super) fn is(self, other: Self) -> bool {
        self.id == other.id
    }

    /// The result of a node with this wire and `others` as its inputs. It has this wire's dtype.
    pub(super) fn op(self, op_type: &str, others: &[Self]) -> Self {
        self.op_with(op_type, others, Vec::new())
    }

    pub(super) fn op_with(self, op_type: &str, others: &[Self], attributes: Vec<Attribute>) -> Self {
        let (inputs, output): (Vec<_>, _) =
            ([self].iter().chain(others).copied().map(Some).collect(), self.builder.fresh(self.dtype));
        self.builder.node(op_type, &inputs, &[output], attributes);
        output
    }

    /// Relabels this wire's dtype, with no cast, after an operator whose output dtype differs from its input's.
    pub(super) fn with_dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// A constant of this wire's dtype.
    pub(super) fn number(self, number: impl Into<Scalar>) -> Self {
        self.builder.number(number, self.dtype)
    }

    pub(super) fn to(self, dtype: DType) -> Self {
        match self.known {
            _ if dtype == self.dtype => self,
            Some(number) => self.builder.number(number, dtype),
            None => self.op_with("Cast", &[], attributes![to = i64::from(code_of(dtype))]).with_dtype(dtype),
        }
    }

    pub(super) fn add(self, other: Self) -> Self {
        self.op("Add", &[other])
    }

    pub(super) fn sub(self, other: Self) -> Self {
        self.op("Sub", &[other])
    }

    pub(super) fn mul(self, other: Self) -> Self {
        self.op("Mul", &[other])
    }

    pub(super) fn div(self, other: Self) -> Self {
        self.op("Div", &[other])
    }

    /// This wire times `factor`, with no node for a factor of one.
    pub(super) fn scaled(self, factor: impl Into<Scalar>) -> Self {
        let factor = factor.into();
        if factor.is(1.0) { self } else { self.mul(self.number(factor)) }
    }

    pub(super) fn compare(self, op_type: &str, other: Self) -> Self {
        self.op(op_type, &[other]).with_dtype(DType::Bool)
    }

    /// `Where` with this wire as the mask. Runtimes lack `Where` for `bool` values, so those use logical operators.
    pub(super) fn where_cond(self, if_true: Self, if_false: Self) -> Self {
        match if_true.dtype {
            DType::Bool => self.op("And", &[if_true]).op("Or", &[self.op("Not", &[]).op("And", &[if_false])]),
            dtype => self.op("Where", &[if_true, if_false]).with_dtype(dtype),
        }
    }

    /// `0..count`, where this 0-d wire is the count.
    pub(super) fn iota(self) -> Self {
        self.number(0).op("Range", &[self, self.number(1)])
    }

    /// Reshapes to `shape`. If only one size depends on open dims, it is written as -1.
    pub(super) fn reshape(self, shape: &[SymInt]) -> Self {
        let open = shape.iter().filter(|size| size.known().is_none()).count();
        if shape.contains(&SymInt::constant(0)) || open > 1 {
            return self.op_with("Reshape", &[self.builder.sizes(shape)], attributes![allowzero = true]);
        }
        let sizes: Vec<_> = shape.iter().map(|size| size.known().map_or(-1, |size| size as i64)).collect();
        self.op("Reshape", &[self.builder.ints(&sizes)])
    }

    pub(super) fn expand(self, shape: &[SymInt]) -> Self {
        self.op("Expand", &[self.builder.sizes(shape)])
    }

    pub(super) fn permute(self, order: &[usize]) -> Self {
        if order.is_sorted() {
            self
        } else {
            self.op_with("Transpose", &[], attributes![perm = signed(order.iter().copied())])
        }
    }

    pub(super) fn unsqueeze(self, dim: i64) -> Self {
        self.op("Unsqueeze", &[self.builder.ints(&[dim])])
    }

    pub(super) fn gather(self, dim: usize, index: Self) -> Self {
        self.op_with("Gather", &[index], attributes![axis = dim as i64])
    }

    pub(super) fn concat(parts: &[Self], dim: i64) -> Self {
        parts[0].op_with("Concat", &parts[1..], attributes![axis = dim])
    }

    pub(super) fn reduce(self, op_type: &str, dims: &[i64], keep: bool) -> Self {
        if dims.is_empty() {
            self
        } else {
            self.op_with(op_type, &[self.builder.ints(dims)], attributes![keepdims = keep])
        }
    }
}
