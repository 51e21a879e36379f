//! The rewrites of a program, and their order.

mod chain;
mod common;
mod constants;
mod contract;
mod epilogue;
mod fuse;
mod identities;
mod partition;
mod patches;
mod prune;
mod recompute;
pub mod reuse;
mod windows;

pub use partition::{partition, restrict};

use super::ir::Program;
use prune::prune;

/// The rewrites that see forward and backward together.
pub fn simplify(program: Program) -> Program {
    let passes = [
        constants::fold,
        common::merge,
        patches::combine,
        windows::simplify,
        identities::skip,
        contract::outer_products,
        common::merge,
        epilogue::absorb_addends,
        recompute::cheap_values,
    ];
    passes.into_iter().fold(prune(program), |program, pass| prune(pass(&program)))
}

/// Makes each output dense, and fuses.
pub fn finish(mut program: Program) -> Program {
    for position in 0..program.outputs.len() {
        let output = program.outputs[position].clone();
        let dense = output.layout.to_dense();
        if output.numel() != program.numel(output.value) || !super::ir::same_strides(&output.layout, &dense) {
            program.outputs[position] = match output.numel() {
                0 => output.with(dense),
                _ => program.copy_as(&output, dense),
            };
        }
    }
    prune(epilogue::absorb_activations(&prune(fuse::chains(&prune(program)))))
}

/// What the tests of the passes share.
#[cfg(test)]
mod testing {
    pub use super::super::ir::{Op, Phase, Program, Ref};
    pub use wengert_core::DType::{F32, F64};
    pub use wengert_core::kernel::Pointwise::*;
    pub use wengert_core::kernel::Product;

    /// A program with inputs of `f32` in these shapes, whose outputs `build` gives.
    pub fn program(shapes: &[&[usize]], build: impl FnOnce(&mut Program, &[Ref]) -> Vec<Ref>) -> Program {
        let mut program = Program::default();
        let input =
            |(position, shape): (usize, &&[usize])| program.push_one(Op::Input(position), Vec::new(), shape, F32);
        let inputs = Vec::from_iter(shapes.iter().enumerate().map(input));
        program.outputs = build(&mut program, &inputs);
        program
    }

    /// The ops that compute something which is used.
    pub fn ops(program: Program) -> Vec<String> {
        super::prune(program).nodes.iter().filter(|node| !node.op.is_given()).map(|node| node.op.to_string()).collect()
    }
}
