//! The tile interpreter.

use super::access::{Access, Region, Tiling};
use crate::cast::Cast;
use crate::pool::{self, Shared};
use crate::reduce::folds::{Fold, Folds};
use crate::scratch::Scratch;
use crate::simd::{Line, prefetch};
use crate::tile::{self, Extent, Tile};
use crate::walk::Run;
use crate::{Cpu, reduce};
use smallvec::SmallVec;
use wengert_core::backend::fused::{FusedKernel, Place, start_of};
use wengert_core::kernel::Reduction;
use wengert_core::{Array, Backend, DType, Result, ensure};

/// The rows whose columns are summed in one partial sum, unless a tile has more.
const COLUMN_BLOCK: usize = 64;

/// A chain as ops on registers.
pub(crate) struct Kernel {
    pub(super) tiling: Tiling,
    pub(super) ops: Vec<Op>,
    pub(super) registers: Vec<Register>,
    pub(super) accesses: Vec<Access>,
    /// Each is a register, its number, and whether it is repeated over a tile.
    pub(super) constants: Vec<(usize, Array, bool)>,
    pub(super) sums: Vec<Sum>,
    /// For each of the first ops, an access and the bytes to prefetch, counted from its present tile.
    pub(super) prefetches: Vec<(usize, std::ops::Range<usize>)>,
    /// How many tiles of working memory the registers need.
    pub(super) slots: usize,
    /// The work for one element, an addition being 1.
    pub(super) cost: usize,
}

/// A pointer to one tile of a value: into its slot of the working memory, or straight into an array.
#[derive(Clone, Copy)]
pub(super) struct Register {
    pub dtype: DType,
    pub per_row: bool,
    pub slot: usize,
}

/// One step on a tile. Registers, accesses and sums are named by their positions; a result comes first.
pub(super) enum Op {
    /// Points a register at a packed tile, or `copies` the tile into it.
    Load {
        to: usize,
        access: usize,
        copies: bool,
    },
    /// Points a register at the packed tile of an output, so that the next op writes there.
    Aim(usize, usize),
    Run(Run, usize, [usize; 3]),
    Cast(Cast, usize, usize),
    SumRows(Fold, usize, usize),
    Spread(usize, usize),
    Store(usize, usize),
    Sum(usize, usize),
}

/// An output that is the sum of partial sums.
pub(super) struct Sum {
    pub output: usize,
    pub dtype: DType,
    pub by_columns: bool,
    pub folds: Folds,
    pub add: Run,
}

impl Op {
    /// The register that it fills.
    pub(super) fn result(&self) -> Option<usize> {
        match *self {
            Self::Load { to, .. }
            | Self::Run(_, to, _)
            | Self::Cast(_, to, _)
            | Self::SumRows(_, to, _)
            | Self::Spread(to, _) => Some(to),
            Self::Aim(..) | Self::Store(..) | Self::Sum(..) => None,
        }
    }

    /// The registers that it reads or fills.
    pub(super) fn registers(&self) -> impl Iterator<Item = usize> {
        let read: &[usize] = match self {
            Self::Load { .. } | Self::Aim(..) => &[],
            Self::Run(.., from) => from,
            Self::Cast(.., from)
            | Self::SumRows(.., from)
            | Self::Spread(_, from)
            | Self::Store(_, from)
            | Self::Sum(_, from) => std::slice::from_ref(from),
        };
        read.iter().copied().chain(self.result())
    }
}

type Pointers = SmallVec<[Shared<u8>; 16]>;

impl Kernel {
    pub(super) fn empty(tiling: Tiling) -> Self {
        let (ops, registers, accesses, constants, sums, prefetches) = Default::default();
        Self { tiling, ops, registers, accesses, constants, sums, prefetches, slots: 0, cost: 0 }
    }
}

impl FusedKernel for Kernel {
    fn run(&self, inputs: &[&Array], outputs: &mut [Array]) -> Result<()> {
        let Tiling { whole, tile, .. } = self.tiling;
        let by_columns = self.sums.iter().any(|sum| sum.by_columns);
        let height = tile.rows * if by_columns { (COLUMN_BLOCK / tile.rows).max(1) } else { 1 };
        let (down, along) = (whole.rows.div_ceil(height), whole.cols.div_ceil(tile.cols));
        let mut partials = SmallVec::<[Array; 2]>::new();
        for sum in &self.sums {
            let shape = if sum.by_columns { [down, whole.cols] } else { [whole.rows.div_ceil(tile.rows) * along, 1] };
            ensure!(outputs[sum.output].numel() == shape[1], Shape, "a fused sum has {} elements", shape[1]);
            partials.push(Array::empty(&shape, sum.dtype)?);
        }
        let memory = |array: &mut Array| Shared::new(array.target().into_bytes().as_mut_ptr());
        let (written, sums): (Pointers, Pointers) =
            (outputs.iter_mut().map(memory).collect(), partials.iter_mut().map(memory).collect());
        let mut arrays = Pointers::new();
        for access in &self.accesses {
            let (array, memory) = match access.place {
                Place::Input(input) => (inputs[input], inputs[input].buffer().bytes().as_ptr().cast_mut()),
                Place::Output(output) => (&outputs[output], written[output].get()),
            };
            arrays.push(Shared::new(memory.wrapping_add(start_of(array, access.reach, access.dtype)?)));
        }
        pool::for_ranges(down * along, height * tile.cols * self.cost, |blocks| {
            let mut frame = Frame::new(self, &arrays, &sums);
            for block in blocks {
                let (first, col) = if along == 1 { (block, 0) } else { (block / along, block % along * tile.cols) };
                let (start, cols) = (first * height, tile.cols.min(whole.cols - col));
                for row in (start..whole.rows.min(start + height)).step_by(tile.rows) {
                    let region = Region { row, col, extent: Extent { rows: tile.rows.min(whole.rows - row), cols } };
                    // SAFETY: the arrays have been checked, and no other task has this block or its partial sums.
                    unsafe { frame.run(region, first, row == start) };
                }
            }
        });
        self.sums.iter().zip(partials).try_for_each(|(sum, partial)| {
            let total = match partial.shape()[0] {
                1 => partial,
                _ => reduce::reduce(Reduction::Sum, &partial, [0].into_iter().collect(), sum.dtype)?,
            };
            let output = &mut outputs[sum.output];
            let layout = total.layout().reshape(output.shape()).expect("both have one element for each sum");
            Cpu.copy(&total.into_view(layout), output.target())
        })
    }
}

/// One thread's registers.
struct Frame<'a> {
    kernel: &'a Kernel,
    arrays: &'a [Shared<u8>],
    sums: &'a [Shared<u8>],
    registers: SmallVec<[*mut u8; 64]>,
    /// A slot that no register has.
    spare: *mut u8,
    _memory: Scratch<u8>,
}

impl<'a> Frame<'a> {
    fn new(kernel: &'a Kernel, arrays: &'a [Shared<u8>], sums: &'a [Shared<u8>]) -> Self {
        let len = kernel.tiling.tile.rows * kernel.tiling.tile.cols;
        let widest = kernel.registers.iter().map(|register| register.dtype.size()).max().unwrap_or(1);
        // The slots are staggered, so that equal offsets in them do not compete for one cache set.
        let size = (len * widest).next_multiple_of(size_of::<Line>()) + size_of::<Line>();
        let mut memory = Scratch::<u8>::new((kernel.slots + 1) * size);
        let start = memory.as_mut_ptr();
        let mut registers: SmallVec<_> = kernel.registers.iter().map(|it| start.wrapping_add(it.slot * size)).collect();
        for &(register, ref number, repeated) in &kernel.constants {
            let from = Tile {
                start: number.buffer().bytes().as_ptr().cast_mut(),
                dtype: number.dtype(),
                row_stride: 0,
                col_stride: 0,
            };
            if repeated {
                let extent = Extent { rows: 1, cols: len };
                // SAFETY: the slot holds a tile.
                unsafe { tile::copy(Tile::packed(registers[register], from.dtype, extent), from, extent) };
            } else {
                registers[register] = from.start;
            }
        }
        Self { kernel, arrays, sums, registers, spare: start.wrapping_add(kernel.slots * size), _memory: memory }
    }

    /// Runs every op on one tile, which lies in the block of rows `block` and may be its first.
    unsafe fn run(&mut self, region @ Region { row, col, extent }: Region, block: usize, is_first: bool) {
        let (kernel, registers) = (self.kernel, self.registers.as_mut_slice());
        let len =
            |register: usize| if kernel.registers[register].per_row { extent.rows } else { extent.rows * extent.cols };
        let packed = |start, register: usize| Tile::packed(start, kernel.registers[register].dtype, extent);
        let address = |access: usize| kernel.accesses[access].address(self.arrays[access].get(), row, col);
        for (position, op) in kernel.ops.iter().enumerate() {
            if let Some((access, bytes)) = kernel.prefetches.get(position) {
                let tile = address(*access);
                bytes.clone().step_by(size_of::<Line>()).for_each(|byte| prefetch(tile.wrapping_add(byte)));
            }
            // SAFETY: the caller's contract. Each register that an op reads has been filled, and its result has a slot
            // of its own or a tile of an output that nothing reads any more.
            unsafe {
                match *op {
                    Op::Load { to, access, copies: false } if kernel.accesses[access].is_packed => {
                        registers[to] = address(access)
                    }
                    Op::Load { to, access, .. } => {
                        kernel.accesses[access].transfer(self.arrays[access].get(), registers[to], region, false)
                    }
                    Op::Aim(register, access) => registers[register] = address(access),
                    Op::Run(run, to, [a, b, c]) => {
                        run(len(to), &[registers[to], registers[a], registers[b], registers[c]])
                    }
                    Op::Cast(cast, to, from) => cast(registers[to], registers[from], len(to)),
                    Op::SumRows(fold, to, from) => fold(registers[to], packed(registers[from], from), extent),
                    Op::Spread(to, from) => {
                        let repeated = Tile { row_stride: 1, col_stride: 0, ..packed(registers[from], from) };
                        tile::copy(packed(registers[to], to), repeated, extent);
                    }
                    Op::Store(access, from) if registers[from] == address(access) => {}
                    Op::Store(access, from) => {
                        kernel.accesses[access].transfer(self.arrays[access].get(), registers[from], region, true)
                    }
                    Op::Sum(number, from) => {
                        let (Sum { dtype, by_columns, folds, add, .. }, Tiling { whole, tile, .. }) =
                            (&kernel.sums[number], kernel.tiling);
                        let partial = |at: usize| self.sums[number].get().wrapping_add(at * dtype.size());
                        if !by_columns {
                            let (at, line) = (
                                row / tile.rows * whole.cols.div_ceil(tile.cols) + col / tile.cols,
                                Extent { rows: 1, cols: len(from) },
                            );
                            (folds.each_row)(partial(at), Tile::packed(registers[from], *dtype, line), line);
                            continue;
                        }
                        let (sums, mut terms) = (partial(block * whole.cols + col), registers[from]);
                        if is_first || extent.rows > 1 {
                            terms = if is_first { sums } else { self.spare };
                            (folds.each_column)(terms, packed(registers[from], from), extent);
                        }
                        if !is_first {
                            add(extent.cols, &[sums, sums, terms, terms]);
                        }
                    }
                }
            }
        }
    }
}
