//! Adding nodes to a program. An op walks its inputs in their order in memory, and skips the dims that they only
//! repeat.

use super::ir::{Node, Op, Program, Ref, Value, row_major, same_strides};
use wengert_core::kernel::{Pointwise, Product};
use wengert_core::{Array, DType, Layout, Scalar, Shape};

/// `view` with its dims in `order`, less those of size one.
fn arranged(view: &Ref, order: &[usize]) -> Ref {
    let layout = view.layout.permute(order);
    let shape: Shape = layout.shape().iter().copied().filter(|&size| size != 1).collect();
    view.with(layout.reshape(&shape).expect("dims of size one can be dropped"))
}

impl Program {
    /// Adds a node whose results have these row-major layouts and dtypes.
    pub fn push(&mut self, op: Op, inputs: Vec<Ref>, results: impl IntoIterator<Item = (Layout, DType)>) -> Vec<Ref> {
        let (maker, first) = (self.nodes.len(), self.values.len());
        let device = inputs.first().map_or(self.device, |input| self.values[input.value].device);
        self.values.extend(results.into_iter().map(|(layout, dtype)| Value { layout, dtype, device, maker }));
        self.nodes.push(Node { op, inputs, outputs: (first..self.values.len()).collect(), phase: self.phase });
        (first..self.values.len()).map(|value| self.whole(value)).collect()
    }

    /// [`push`](Self::push) for one result.
    pub fn push_one(&mut self, op: Op, inputs: Vec<Ref>, shape: &[usize], dtype: DType) -> Ref {
        self.push(op, inputs, [(row_major(shape), dtype)]).swap_remove(0)
    }

    /// Adds the op of a `node` of the program `other`, with these inputs.
    pub fn push_like(&mut self, other: &Self, node: &Node, inputs: Vec<Ref>) -> Vec<Ref> {
        let values = node.outputs.iter().map(|&output| &other.values[output]);
        let results =
            self.push(node.op.clone(), inputs, values.clone().map(|value| (value.layout.clone(), value.dtype)));
        results.iter().zip(values).for_each(|(result, value)| self.values[result.value].device = value.device);
        results
    }

    /// The array is contiguous.
    pub fn constant(&mut self, array: Array) -> Ref {
        let (shape, dtype) = (array.spec().shape, array.dtype());
        self.push_one(Op::Constant(array), Vec::new(), &shape, dtype)
    }

    pub fn full(&mut self, number: Scalar, shape: &[usize], dtype: DType) -> Ref {
        self.constant(Array::scalar(number, dtype)).expand(shape)
    }

    pub fn zeros(&mut self, shape: &[usize], dtype: DType) -> Ref {
        self.push_one(Op::Zero, Vec::new(), &[], dtype).expand(shape)
    }

    /// A copy of `view` that has the dense `layout`.
    pub fn copy_as(&mut self, view: &Ref, layout: Layout) -> Ref {
        let (input, dtype) = (arranged(view, &layout.outer_to_inner()), self.dtype(view));
        self.push_one(Op::Map(Pointwise::Copy, dtype), vec![input.clone()], input.shape(), dtype).with(layout)
    }

    /// What `layout` shows of a tensor that has the dense layout `frame` and the elements of `content`. If no view of
    /// `content` shows that, it becomes a copy.
    pub fn view(&mut self, content: &mut Ref, frame: &Layout, layout: &Layout) -> Ref {
        if layout == frame {
            return content.clone();
        }
        if content.layout.offset() != 0 || !same_strides(&content.layout, frame) {
            match layout.relocate(frame, &content.layout) {
                Some(relocated) => return content.with(relocated),
                None => *content = self.copy_as(content, frame.clone()),
            }
        }
        content.with(layout.clone())
    }

    /// `view` in another shape, copied if it has to be.
    pub fn reshape(&mut self, view: &Ref, shape: &[usize]) -> Ref {
        view.reshape(shape).unwrap_or_else(|| self.copy_as(view, view.layout.to_contiguous()).with(row_major(shape)))
    }

    /// `kernel` in `dtype` on `operands` of one shape, cast to `result`.
    pub fn map(&mut self, kernel: Pointwise, [dtype, result]: [DType; 2], operands: &[Ref]) -> Ref {
        let shape = operands[0].shape();
        let repeated = (0..shape.len()).filter(|&dim| operands.iter().all(|it| it.layout.strides()[dim] == 0));
        let once = |view: &Ref| view.with(repeated.clone().fold(view.layout.clone(), |it, dim| it.slice(dim, 0, 1, 1)));
        let operands = Vec::from_iter(operands.iter().map(once));
        let layout = operands.iter().find(|it| !it.layout.is_expanded()).unwrap_or(&operands[0]).layout.to_dense();
        let inputs = Vec::from_iter(operands.iter().map(|operand| arranged(operand, &layout.outer_to_inner())));
        let own = inputs[0].clone();
        self.push_one(Op::Map(kernel, dtype), inputs, own.shape(), result).with(layout.expand(shape))
    }

    /// [`map`](Self::map) in the dtype of the first operand.
    pub fn apply(&mut self, kernel: Pointwise, operands: &[Ref]) -> Ref {
        self.map(kernel, [self.dtype(&operands[0]); 2], operands)
    }

    pub fn cast(&mut self, view: &Ref, dtype: DType) -> Ref {
        if self.dtype(view) == dtype {
            view.clone()
        } else {
            self.map(Pointwise::Copy, [dtype; 2], std::slice::from_ref(view))
        }
    }

    /// The sum over `dims`, which are kept with size one.
    pub fn sum(&mut self, view: &Ref, dims: &[usize]) -> Ref {
        let kept: Shape =
            view.shape().iter().enumerate().map(|(dim, &size)| if dims.contains(&dim) { 1 } else { size }).collect();
        if *kept == *view.shape() {
            return view.clone();
        }
        let order = view.layout.to_dense().outer_to_inner();
        let walked = Vec::from_iter(order.iter().copied().filter(|&dim| view.shape()[dim] != 1));
        let summed = (0..walked.len()).filter(|&position| dims.contains(&walked[position])).collect();
        let own: Shape = walked.iter().map(|&dim| kept[dim]).collect();
        let total = self.push_one(Op::Sum(summed), vec![arranged(view, &order)], &own, self.dtype(view));
        total.with(Layout::nested(&kept, &order).expect("it is smaller than the input"))
    }

    /// The product of matrices with one batch shape. An outer product is elementwise, so that it can be fused.
    pub fn matmul(&mut self, a: &Ref, b: &Ref, added: Option<&Ref>, product: Product) -> Ref {
        let (mut shape, last) = (Shape::from(a.shape()), a.layout.ndim() - 1);
        shape[last] = b.shape()[last];
        if a.shape()[last] == 1 && added.is_none() && product.alpha.is(1.0) {
            return self.apply(Pointwise::Mul, &[a.expand(&shape), b.expand(&shape)]);
        }
        let inputs = [a.clone(), b.clone()].into_iter().chain(added.map(|added| added.expand(&shape))).collect();
        self.push_one(Op::MatMul(product), inputs, &shape, self.dtype(a))
    }

    /// `whole`, which has one dim, with `values` of its dtype in `window`.
    pub fn update(&mut self, whole: &Ref, window: &Layout, values: &Ref) -> Ref {
        let order = (if values.layout.is_expanded() { window } else { &values.layout }).outer_to_inner();
        let window = arranged(&whole.with(window.clone()), &order).layout;
        self.push_one(
            Op::Update(window),
            vec![whole.clone(), arranged(values, &order)],
            whole.shape(),
            self.dtype(whole),
        )
    }
}
