//! Reordering the sums in a gradient that is made of *patches*: values that are added to a window, as for a slice.
//!
//! The patches are added to the dense term in place. One that covers a window which a write has cleared replaces it,
//! and shifted copies of one patch, which a stencil gives, are added in a single pass.

use crate::compile::ir::{Node, Op, Phase, Program, Ref, row_major, same_strides};
use rustc_hash::FxHashMap;
use wengert_core::Layout;
use wengert_core::kernel::Pointwise::Add;

/// How many of the latest patches a new one is compared with.
const RECENT: usize = 32;

/// A sum that has not been computed yet.
struct Terms {
    /// It has one dim.
    dense: Ref,
    /// A window in which `dense` counts as zero.
    cleared: Option<Layout>,
    patches: Vec<(Layout, Ref)>,
    /// The elements that the patches keep alive.
    held: usize,
}

pub fn combine(program: &Program) -> Program {
    let uses = program.uses();
    let patch_of = |node: &Node| added_patch(program, node, &uses);
    let mut is_inside_patch = vec![false; program.values.len()];
    for node in program.nodes.iter().filter(|node| patch_of(node).is_some()) {
        is_inside_patch[node.inputs[1].value] = true;
    }
    let mut pass = Pass::default();
    let mut new = program.rewrite(|new, node, old| {
        let output = *old.outputs.first().unwrap_or(&0);
        let is_last_use = |input: usize, count: usize| uses[old.inputs[input].value] == count;
        let terms = match &node.op {
            _ if node.phase == Phase::Forward => None,
            Op::Map(..) if is_inside_patch[output] => return None,
            Op::Update(window) => Some(match patch_of(old) {
                Some(patch) => {
                    let values = new.maker(node.inputs[1].value).inputs[patch].clone();
                    let (values, terms) = (pass.read(new, &values), pass.take(new, &node.inputs[0], is_last_use(0, 2)));
                    terms.with_patch(new, window, values)
                }
                None => {
                    let (terms, values) = (pass.take(new, &node.inputs[0], false), pass.read(new, &node.inputs[1]));
                    match (new.is_zero(&terms.dense), new.number(&values).is_some_and(|number| number.is(0.0))) {
                        (true, _) => terms.with_patch(new, window, values),
                        (_, true) => Terms { cleared: Some(window.clone()), ..terms },
                        _ => return Some(vec![new.update(&terms.dense, window, &values)]),
                    }
                }
            }),
            Op::Map(Add, _) if is_plain_sum(program, old) && node.inputs.iter().all(|input| new.is_whole(input)) => {
                let is_open = |input: usize| is_last_use(input, 1) && pass.open.contains_key(&node.inputs[input].value);
                (is_open(0) || is_open(1))
                    .then(|| [0, 1].map(|it| pass.take(new, &node.inputs[it], is_last_use(it, 1))))
                    .map(|[a, b]| a.plus(b, new))
            }
            _ => None,
        };
        let Some(terms) = terms else {
            let inputs = node.inputs.iter().map(|input| pass.read(new, input)).collect();
            return Some(new.push_like(program, old, inputs));
        };
        // The node stands in for the sum until something reads that.
        let results = new.push_like(program, old, node.inputs.clone());
        let is_full = terms.held > 2 * terms.dense.numel();
        pass.open.insert(results[0].value, terms);
        if is_full {
            pass.read(new, &results[0]);
        }
        Some(results)
    });
    new.outputs = new.outputs.clone().iter().map(|output| pass.read(&mut new, output)).collect();
    new
}

fn is_plain_sum(program: &Program, node: &Node) -> bool {
    let Op::Map(Add, dtype) = node.op else { return false };
    program.values[node.outputs[0]].dtype == dtype && node.inputs.iter().all(|input| program.dtype(input) == dtype)
}

/// If `node` adds a patch to a window in a backward pass, which input of that addition is the patch.
fn added_patch(program: &Program, node: &Node, uses: &[usize]) -> Option<usize> {
    let (Op::Update(window), [whole, values]) = (&node.op, &node.inputs[..]) else { return None };
    let sum = program.maker(values.value);
    let is_own = uses[values.value] == 1 && *values == program.whole(values.value) && sum.phase == node.phase;
    (is_own && node.phase != Phase::Forward && is_plain_sum(program, sum)).then_some(())?;
    let old = whole.with(window.relocate(&row_major(whole.shape()), &whole.layout)?);
    sum.inputs.iter().position(|input| *input == old).map(|old| 1 - old)
}

#[derive(Default)]
struct Pass {
    /// The terms of each stand-in that nothing has read.
    open: FxHashMap<usize, Terms>,
    /// The value that was computed for each other stand-in.
    computed: FxHashMap<usize, usize>,
}

impl Pass {
    /// `view`, of the computed sum if it shows a stand-in.
    fn read(&mut self, program: &mut Program, view: &Ref) -> Ref {
        if let Some(terms) = self.open.remove(&view.value) {
            let outer = (program.phase, program.device);
            (program.phase, program.device) = (program.maker(view.value).phase, program.values[view.value].device);
            let sum = terms.compute(program);
            let sum = if program.is_whole(&sum) { sum } else { program.copy_as(&sum, row_major(sum.shape())) };
            self.computed.insert(view.value, sum.value);
            (program.phase, program.device) = outer;
        }
        Ref { value: self.computed.get(&view.value).copied().unwrap_or(view.value), layout: view.layout.clone() }
    }

    /// The terms of `view`, which has one dim or is whole. They are taken over only at its last use.
    fn take(&mut self, program: &mut Program, view: &Ref, is_last_use: bool) -> Terms {
        let open = (is_last_use && program.is_whole(view)).then(|| self.open.remove(&view.value)).flatten();
        open.unwrap_or_else(|| {
            let dense = self.read(program, view);
            Terms { dense: program.reshape(&dense, &[view.numel()]), cleared: None, patches: Vec::new(), held: 0 }
        })
    }
}

impl Terms {
    fn with_patch(mut self, program: &mut Program, window: &Layout, values: Ref) -> Self {
        if let Some((_, earlier)) = self.patches.iter_mut().rev().take(RECENT).find(|(own, _)| own == window) {
            *earlier = program.apply(Add, &[earlier.clone(), values]);
            return self;
        }
        let is_held = self.patches.iter().rev().take(RECENT).any(|(_, other)| other.value == values.value);
        self.held += if is_held { 0 } else { values.numel() };
        self.patches.push((window.clone(), values));
        self
    }

    fn plus(mut self, mut other: Self, program: &mut Program) -> Self {
        if program.is_zero(&self.dense) {
            (self.dense, self.cleared) = (other.dense, other.cleared);
        } else if !program.is_zero(&other.dense) {
            let both = [self.cleared_dense(program), other.cleared_dense(program)];
            self.dense = program.apply(Add, &both);
        }
        other.patches.into_iter().fold(self, |terms, (window, values)| terms.with_patch(program, &window, values))
    }

    /// The dense term, with the patch for its cleared window in place, or else zeros.
    fn cleared_dense(&mut self, program: &mut Program) -> Ref {
        let Some(window) = self.cleared.take() else { return self.dense.clone() };
        let values = match self.patches.iter().position(|(own, _)| *own == window) {
            Some(patch) => self.patches.remove(patch).1,
            None => program.zeros(window.shape(), program.dtype(&self.dense)),
        };
        let is_unchanged = program.is_whole(&self.dense) && values == self.dense.with(window.clone());
        if is_unchanged { self.dense.clone() } else { program.update(&self.dense, &window, &values) }
    }

    fn compute(mut self, program: &mut Program) -> Ref {
        let (mut sum, len) = (self.cleared_dense(program), self.dense.numel());
        self.patches.reverse();
        while let Some((window, values)) = self.patches.pop() {
            let mut offsets = vec![window.offset()];
            if 2 * window.numel() > len {
                let is_shifted = |(own, other): &mut (Layout, Ref)| *other == values && same_strides(own, &window);
                offsets.extend(self.patches.extract_if(.., is_shifted).map(|(own, _)| own.offset()));
            }
            sum = match offsets.len() {
                1 if program.is_zero(&sum) => program.update(&sum, &window, &values),
                1 => {
                    let old = program.view(&mut sum, &row_major(&[len]), &window);
                    let new = program.apply(Add, &[old, values]);
                    program.update(&sum, &window, &new)
                }
                _ => add_shifted(program, sum, &window, &values, &offsets),
            };
        }
        sum
    }
}

/// `sum` plus `values` in `window` at each of `offsets`. They are padded with zeros once, and read at each shift.
fn add_shifted(program: &mut Program, sum: Ref, window: &Layout, values: &Ref, offsets: &[usize]) -> Ref {
    let (least, most) = offsets.iter().fold((usize::MAX, 0), |(least, most), &it| (least.min(it), most.max(it)));
    let (len, last) =
        (sum.numel(), Layout::strided(window.shape(), window.strides(), most).expect("a patch lies there"));
    let zeros = program.zeros(&[len + most - least], program.dtype(&sum));
    let padded = program.update(&zeros, &last, values);
    let shifted = offsets.iter().map(|offset| padded.with(padded.layout.slice(0, most - offset, len, 1)));
    shifted.fold(sum, |sum, shifted| program.apply(Add, &[sum, shifted]))
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;

    /// The ops for a dense term of ten elements plus the same `len` values at each of `starts`.
    fn sum_of_patches(starts: &[usize], len: usize) -> Vec<String> {
        ops(super::combine(&program(&[&[10], &[len]], |p, x| {
            p.phase = Phase::Backward;
            let add = |sum: Ref, &start: &usize| {
                let zeros = p.zeros(&[10], F32);
                let sparse = p.update(&zeros, &x[0].layout.slice(0, start, len, 1), &x[1]);
                p.apply(Add, &[sum, sparse])
            };
            vec![starts.iter().fold(x[0].clone(), add)]
        })))
    }

    #[test]
    fn a_small_patch_is_added_to_its_window_alone() {
        assert_eq!(sum_of_patches(&[2, 6], 3), ["Add", "Update", "Add", "Update"]);
    }

    #[test]
    fn the_patches_of_a_stencil_are_stored_once() {
        assert_eq!(sum_of_patches(&[0, 1, 2], 8), ["Update", "Add", "Add", "Add"]);
    }
}
