//! Turns a chain into a kernel: chooses the loops, inserts casts, and allocates registers.

use super::access::{Access, Tiling};
use super::run::{Kernel, Op, Register, Sum};
use super::{contract, numbers};
use crate::reduce::folds::Folds;
use crate::{cast, pointwise};
use smallvec::SmallVec;
use wengert_core::backend::fused::{Chain, Instruction, Place, Sink, Value};
use wengert_core::kernel::{Pointwise, Reduction};
use wengert_core::{Array, DType, Layout, Result, Scalar, error};

/// The elements from which an array is taken not to be in the second-level cache.
const STREAMED: usize = 1 << 18;

impl Kernel {
    /// Prepares `chain` to be run, or refuses one that is malformed.
    pub(crate) fn new(mut chain: Chain) -> Result<Self> {
        chain.check()?;
        contract::products(&mut chain);
        let tiling = Tiling::of(&chain);
        let mut assembler = Assembler { kernel: Self::empty(tiling), chain: &chain, registers: Vec::new() };
        let used = contract::uses(&chain);
        for (value, uses) in chain.values.iter().zip(used) {
            let register = if uses > 0 { assembler.value(value)? } else { usize::MAX };
            assembler.registers.push(register);
        }
        for (output, (sink, value)) in chain.outputs.iter().enumerate() {
            assembler.sink(output, sink, *value);
        }
        let mut kernel = assembler.kernel;
        allocate(&mut kernel);
        kernel.prefetches = prefetches(&kernel);
        Ok(kernel)
    }
}

struct Assembler<'a> {
    kernel: Kernel,
    chain: &'a Chain,
    /// The register of each value so far. A number or a spread value has none until an instruction needs one.
    registers: Vec<usize>,
}

impl Assembler<'_> {
    fn register(&mut self, dtype: DType, per_row: bool) -> usize {
        self.kernel.registers.push(Register { dtype, per_row, slot: 0 });
        self.kernel.registers.len() - 1
    }

    fn access(&mut self, place: Place, layout: &Layout, value: &Value) -> usize {
        self.kernel.accesses.push(Access::new(place, layout, value.dtype, value.per_row, self.kernel.tiling));
        self.kernel.accesses.len() - 1
    }

    fn number(&self, value: usize) -> Option<Scalar> {
        let Value { instruction: Instruction::Number(number), dtype, .. } = self.chain.values[value] else {
            return None;
        };
        Some(Array::scalar(number, dtype).first())
    }

    /// Whether all the elements of each tile of `value` are equal.
    fn is_one_number(&self, value: usize) -> bool {
        match self.chain.values[value].instruction {
            Instruction::Spread(_) => self.kernel.tiling.tile.rows == 1,
            ref other => matches!(other, Instruction::Number(_)),
        }
    }

    /// A register that holds `number`: in each of its elements if it is `repeated`, and otherwise only once.
    fn constant(&mut self, number: Scalar, dtype: DType, repeated: bool) -> usize {
        let register = self.register(dtype, false);
        self.kernel.constants.push((register, Array::scalar(number, dtype), repeated));
        register
    }

    fn cast(&mut self, from: usize, dtype: DType) -> usize {
        let Register { dtype: own, per_row, .. } = self.kernel.registers[from];
        if own == dtype {
            return from;
        }
        let to = self.register(dtype, per_row);
        self.kernel.cost += 1;
        self.kernel.ops.push(Op::Cast(cast::between(own, dtype), to, from));
        to
    }

    /// The register of `value`, in `dtype`.
    fn operand(&mut self, value: usize, dtype: DType) -> usize {
        if let Some(number) = self.number(value) {
            return self.constant(number, dtype, true);
        }
        if let Value { instruction: Instruction::Spread(of_rows), dtype: own, .. } = self.chain.values[value]
            && self.registers[value] == usize::MAX
        {
            let from = self.operand(of_rows, own);
            self.registers[value] = self.register(own, false);
            self.kernel.ops.push(Op::Spread(self.registers[value], from));
        }
        self.cast(self.registers[value], dtype)
    }

    fn value(&mut self, value: &Value) -> Result<usize> {
        let Value { dtype, per_row, .. } = *value;
        let (op, to): (_, usize);
        match value.instruction {
            Instruction::Number(_) | Instruction::Spread(_) => return Ok(usize::MAX),
            Instruction::Map(kernel, compute, ref operands) => {
                let result = self.map(kernel, compute, operands, per_row)?;
                return Ok(self.cast(result, dtype));
            }
            Instruction::Load(place, ref layout) => {
                to = self.register(dtype, per_row);
                op = Op::Load { to, access: self.access(place, layout, value), copies: false };
            }
            Instruction::SumRows(from) => {
                to = self.register(dtype, per_row);
                op = Op::SumRows(Folds::of(Reduction::Sum, dtype).each_row, to, self.operand(from, dtype));
            }
        }
        self.kernel.cost += 1;
        self.kernel.ops.push(op);
        Ok(to)
    }

    fn map(&mut self, kernel: Pointwise, dtype: DType, operands: &[usize], per_row: bool) -> Result<usize> {
        let found = pointwise::find(kernel, dtype).filter(|_| super::cost(kernel, dtype).is_some());
        let found = found.ok_or_else(|| error!(DType, "{kernel:?} in {dtype} cannot be fused"))?;
        let Some(general) = found.run else {
            let result = self.operand(operands[0], dtype);
            // A repeated number has no op, and so does not know whether it is per row.
            self.kernel.registers[result].per_row = per_row;
            return Ok(result);
        };
        let with_number = operands.iter().enumerate().find_map(|(position, &operand)| {
            self.is_one_number(operand).then_some(())?;
            match found.dtypes[1] {
                DType::F32 => numbers::find::<f32>(kernel, position),
                DType::F64 => numbers::find::<f64>(kernel, position),
                _ => None,
            }
            .map(|run| (run, position, operand))
        });
        let others = operands.iter().enumerate().filter(|&(position, _)| with_number.is_none_or(|it| it.1 != position));
        let from: SmallVec<[_; 3]> =
            others.map(|(position, &it)| self.operand(it, found.dtypes[1 + position])).collect();
        // The first operand stands in for those that the loop does not have.
        let mut all = [0, 1, 2].map(|position| *from.get(position).unwrap_or(&from[0]));
        if let Some((.., operand)) = with_number {
            all[2] = match self.number(operand) {
                Some(number) => self.constant(number, found.dtypes[1], false),
                None => self.operand(self.chain.values[operand].instruction.operands()[0], found.dtypes[1]),
            };
        }
        let to = self.register(found.dtypes[0], per_row);
        self.kernel.cost += found.cost;
        self.kernel.ops.push(Op::Run(with_number.map_or(general, |it| it.0), to, all));
        Ok(to)
    }

    /// The position of the last op that touches `register`, and of the one that fills it.
    fn positions(&self, register: usize) -> [Option<usize>; 2] {
        let ops = &self.kernel.ops;
        [
            ops.iter().rposition(|op| op.registers().any(|it| it == register)),
            ops.iter().position(|op| op.result() == Some(register)),
        ]
    }

    /// Adds the op that fills an output, as early as it can be.
    fn sink(&mut self, output: usize, sink: &Sink, number: usize) {
        let value = &self.chain.values[number];
        let from = self.operand(number, value.dtype);
        let made = self.positions(from)[1];
        let (after, op) = match sink {
            Sink::Store(layout) => {
                let (place, accesses) = (Place::Output(output), &self.kernel.accesses);
                let old = self.kernel.ops.iter().filter_map(|op| match *op {
                    Op::Load { to, access, .. } if accesses[access].place == place => self.positions(to)[0],
                    _ => None,
                });
                let (last_read, access) = (old.max(), self.access(place, layout, value));
                let is_aimed = self.kernel.ops.iter().any(|op| matches!(*op, Op::Aim(it, _) if it == from));
                self.kernel.ops.insert(made.max(last_read).map_or(0, |it| it + 1), Op::Store(access, from));
                // Once nothing reads the old contents, the value can be computed straight into the output.
                if let Some(made) =
                    made.filter(|_| made > last_read && self.kernel.accesses[access].is_packed && !is_aimed)
                {
                    self.kernel.ops.insert(made, Op::Aim(from, access));
                }
                return;
            }
            Sink::Total | Sink::Columns => {
                let (folds, by_columns) = (Folds::of(Reduction::Sum, value.dtype), matches!(sink, Sink::Columns));
                let add = pointwise::find(Pointwise::Add, value.dtype).and_then(|found| found.run).expect("floats add");
                self.kernel.sums.push(Sum { output, dtype: value.dtype, by_columns, folds, add });
                (made, Op::Sum(self.kernel.sums.len() - 1, from))
            }
        };
        self.kernel.ops.insert(after.map_or(0, |it| it + 1), op);
    }
}

/// Gives each register a slot of the working memory, which it passes on after its last use.
fn allocate(kernel: &mut Kernel) {
    let (mut last_use, mut is_stored) = (vec![0; kernel.registers.len()], vec![false; kernel.registers.len()]);
    for (position, op) in kernel.ops.iter().enumerate() {
        op.registers().for_each(|register| last_use[register] = position);
        if let Op::Store(_, from) = *op {
            is_stored[from] = true;
        }
    }
    for &(register, _, repeated) in &kernel.constants {
        (kernel.registers[register].slot, last_use[register]) = (kernel.slots, usize::MAX);
        kernel.slots += usize::from(repeated);
    }
    let mut free = Vec::new();
    for (position, op) in kernel.ops.iter_mut().enumerate() {
        // A value that is stored as it was loaded must not point into an array that another store changes first.
        if let Op::Load { to, copies, .. } = op {
            *copies = is_stored[*to];
        }
        if let Some(result) = op.result() {
            kernel.registers[result].slot = free.pop().unwrap_or_else(|| {
                kernel.slots += 1;
                kernel.slots - 1
            });
        }
        for register in op.registers() {
            if last_use[register] == position {
                last_use[register] = usize::MAX;
                free.push(kernel.registers[register].slot);
            }
        }
    }
}

/// For each op, an access and the bytes of its next tile to prefetch. A long chain touches memory in bursts, between
/// which the processor's own prefetcher would rest.
fn prefetches(kernel: &Kernel) -> Vec<(usize, std::ops::Range<usize>)> {
    let Tiling { whole, tile, .. } = kernel.tiling;
    let is_streamed = |access: &Access| access.is_packed && access.reach >= (whole.rows * whole.cols).max(STREAMED);
    let streams = Vec::from_iter((0..kernel.accesses.len()).filter(|&access| is_streamed(&kernel.accesses[access])));
    let parts = kernel.ops.len().checked_div(streams.len()).filter(|&parts| parts >= 4).unwrap_or(0);
    let part = |(part, &access): (usize, &usize)| {
        let bytes = tile.rows * tile.cols * kernel.accesses[access].dtype.size();
        (access, bytes + part * bytes / parts..bytes + (part + 1) * bytes / parts)
    };
    (0..parts).flat_map(|part| streams.iter().map(move |access| (part, access))).map(part).collect()
}
