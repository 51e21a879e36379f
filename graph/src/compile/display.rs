//! A program as text, one kernel to a line.

use super::ir::{Op, Program};
use std::fmt::{self, Display};
use wengert_core::backend::fused::{Instruction, Sink};

impl Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Input(_) => f.write_str("input"),
            Self::Constant(_) | Self::Zero => f.write_str("constant"),
            Self::Map(kernel, _) => write!(f, "{kernel:?}"),
            Self::Sum(_) => f.write_str("Sum"),
            Self::MatMul(product) => f.write_str(if product.beta.is(0.0) { "MatMul" } else { "MatMulAdd" }),
            Self::Activated(product, kernel) => write!(f, "fused({}, {kernel:?})", Self::MatMul(*product)),
            Self::Update(_) => f.write_str("Update"),
            Self::Call(call) => call.step.kind.fmt(f),
            Self::Fused(fused) => {
                let computed = fused.chain.values.iter().filter_map(|value| match value.instruction {
                    Instruction::Map(kernel, ..) => Some(format!("{kernel:?}")),
                    Instruction::SumRows(_) => Some("Sum".into()),
                    _ => None,
                });
                let closing =
                    fused.chain.outputs.iter().zip(&fused.updated).filter_map(|((sink, _), updated)| match sink {
                        Sink::Store(_) => updated.map(|_| "Update".into()),
                        _ => Some("Sum".into()),
                    });
                write!(f, "fused({})", Vec::from_iter(computed.chain(closing)).join(", "))
            }
        }
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for node in self.nodes.iter().filter(|node| !node.op.is_given()) {
            let result = |&value: &usize| format!("%{value}: {}[{}]", self.values[value].dtype, self.numel(value));
            let mut inputs = Vec::from_iter(node.inputs.iter().map(|input| format!("%{}", input.value)));
            inputs.dedup();
            writeln!(
                f,
                "    {} = {} {}",
                Vec::from_iter(node.outputs.iter().map(result)).join(", "),
                node.op,
                inputs.join(" ")
            )?;
        }
        Ok(())
    }
}
