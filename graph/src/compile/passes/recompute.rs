//! Computing a cheap elementwise value again in backward, from values that are kept anyway, instead of keeping it.

use crate::compile::ir::{Op, Phase, Program, Ref};
use rustc_hash::FxHashMap;
use wengert_cpu::fused;

/// The most work for one element, an addition being 1. More takes longer than a store and a load do.
const MOST_COST: usize = 8;
/// A smaller value stays in the cache, where it costs less to keep.
const LEAST_ELEMENTS: usize = 1 << 14;

pub fn cheap_values(program: &Program) -> Program {
    let (is_stored, mut numbers, mut copies) = (stored(program), vec![0; program.values.len()], FxHashMap::default());
    program.rewrite(|new, node, old| {
        let mut again = Recomputation { program, is_stored: &is_stored, numbers: &numbers, copies: &mut copies };
        let input = |(input, old): (&Ref, &Ref)| match program.maker(old.value).phase < node.phase {
            true => again.read(new, old),
            false => input.clone(),
        };
        let inputs = node.inputs.iter().zip(&old.inputs).map(input).collect();
        let results = new.push_like(program, old, inputs);
        old.outputs.iter().zip(&results).for_each(|(&output, result)| numbers[output] = result.value);
        Some(results)
    })
}

/// For each value, whether a later phase finds it in memory, rather than computing it again.
fn stored(program: &Program) -> Vec<bool> {
    let (mut is_kept, mut is_pinned) = (vec![false; program.values.len()], vec![false; program.values.len()]);
    program.outputs.iter().for_each(|output| (is_kept[output.value], is_pinned[output.value]) = (true, true));
    for node in &program.nodes {
        for input in node.inputs.iter().filter(|input| program.maker(input.value).phase < node.phase) {
            is_kept[input.value] = true;
            is_pinned[input.value] |= !matches!(node.op, Op::Map(..)) || !program.is_whole(input);
        }
    }
    // The work of computing each value from stored ones, if it is little.
    let (mut costs, mut is_stored) = (vec![None; program.values.len()], vec![true; program.values.len()]);
    for (value, maker) in (0..program.values.len()).map(|value| (value, program.maker(value))) {
        let numel = program.numel(value);
        let operand = |input: &Ref| {
            let is_free = is_kept[input.value]
                || program.maker(input.value).op.is_given()
                || 4 * program.numel(input.value) <= numel;
            if is_stored[input.value] {
                is_free.then_some(0)
            } else {
                costs[input.value].filter(|_| program.is_whole(input))
            }
        };
        if let Op::Map(kernel, dtype) = maker.op
            && numel >= LEAST_ELEMENTS
            && !is_pinned[value]
        {
            let cost = maker.inputs.iter().map(operand).chain([fused::cost(kernel, dtype)]).sum::<Option<usize>>();
            costs[value] = cost.filter(|&cost| cost <= MOST_COST);
            is_stored[value] = costs[value].is_none();
        }
    }
    is_stored
}

struct Recomputation<'a> {
    program: &'a Program,
    is_stored: &'a [bool],
    /// The number of each old value in the new program.
    numbers: &'a [usize],
    /// The new value that repeats an old one in a phase.
    copies: &'a mut FxHashMap<(usize, Phase), usize>,
}

impl Recomputation<'_> {
    /// The `old` view in the new program.
    fn read(&mut self, new: &mut Program, old: &Ref) -> Ref {
        let known = if self.is_stored[old.value] {
            Some(&self.numbers[old.value])
        } else {
            self.copies.get(&(old.value, new.phase))
        };
        let value = known.copied().unwrap_or_else(|| {
            let maker = self.program.maker(old.value);
            let inputs = maker.inputs.iter().map(|input| self.read(new, input)).collect();
            *self.copies.entry((old.value, new.phase)).or_insert(new.push_like(self.program, maker, inputs)[0].value)
        });
        Ref { value, layout: old.layout.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;

    #[test]
    fn a_sum_is_computed_again_and_a_special_function_is_kept() {
        let program = program(&[&[1 << 15], &[1 << 15]], |p, x| {
            let values = [p.apply(Add, x), p.apply(Lgamma, &x[..1])];
            let result = p.apply(Mul, &values);
            p.phase = Phase::Backward;
            vec![result, p.apply(Div, &values)]
        });
        assert_eq!(ops(super::cheap_values(&program)), ["Add", "Lgamma", "Mul", "Add", "Div"]);
    }
}
