//! Fusion: grouping elementwise nodes, with the sums and updates that follow them, into kernels.
//!
//! Nodes are taken in order. A group is open until a node outside it reads one of its values, so open groups do not
//! depend on each other and can be merged. A group runs where its last member stood.

use super::chain;
use crate::compile::ir::{Node, Op, Program, Ref, row_major};
use wengert_core::Shape;
use wengert_core::backend::fused::LONGEST_ROW;
use wengert_ops::raw::backend;

const MOST_MEMBERS: usize = 96;
/// How many unfused nodes a group may wait for. It keeps its inputs alive meanwhile.
const MOST_SKIPPED: usize = 6;

/// What a node computes, in terms of the shape of its group, whose last dim is a row.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Elements,
    /// One value for each row.
    PerRow,
    SumRows,
    Total,
    Columns,
    Update,
}

#[derive(Clone)]
pub struct Group {
    pub shape: Shape,
    /// Positions of nodes, in ascending order.
    pub members: Vec<(usize, Role)>,
    /// How many unfused nodes came before its first member.
    start: usize,
}

impl Role {
    /// The inputs of `node` that a kernel reads tile by tile.
    pub fn operands(self, node: &Node) -> &[Ref] {
        &node.inputs[usize::from(self == Self::Update)..]
    }
}

impl Group {
    /// The role of the member that makes `value`.
    pub fn role_of(&self, program: &Program, value: usize) -> Option<Role> {
        let found = self.members.binary_search_by_key(&program.values[value].maker, |member| member.0);
        found.ok().map(|position| self.members[position].1)
    }

    /// The shape of the operands of a member.
    pub fn shape_for(&self, role: Role) -> &[usize] {
        &self.shape[..self.shape.len() - usize::from(role == Role::PerRow)]
    }

    /// Whether each member needs only the tile of the others that it computes itself.
    fn is_valid(&self, program: &Program) -> bool {
        let (&row, rows) = self.shape.split_last().expect("a group has a dim");
        let spread = row_major(rows).unsqueeze(rows.len()).expand(&self.shape);
        self.members.iter().all(|&(position, role)| {
            let (node, shape) = (&program.nodes[position], self.shape_for(role));
            let is_aligned = |input: &Ref| {
                let Some(view) =
                    (input.numel() == shape.iter().product::<usize>()).then(|| input.reshape(shape)).flatten()
                else {
                    return false;
                };
                match (self.role_of(program, input.value), role) {
                    (None, _) => true,
                    (Some(Role::PerRow | Role::SumRows), Role::PerRow) => program.is_whole(input),
                    (Some(Role::PerRow | Role::SumRows), _) => view.layout == spread,
                    (Some(maker), _) => maker == Role::Elements && role != Role::PerRow && program.is_whole(input),
                }
            };
            role.operands(node).iter().all(is_aligned)
                && match (role, &node.op) {
                    (Role::PerRow, _) => {
                        row <= LONGEST_ROW && self.members.iter().any(|member| member.1 == Role::SumRows)
                    }
                    (Role::SumRows, _) => {
                        row <= LONGEST_ROW && program.numel(node.outputs[0]) * row == node.inputs[0].numel()
                    }
                    (Role::Columns, _) => program.numel(node.outputs[0]) == row,
                    (_, Op::Update(window)) => {
                        window.reshape(shape).is_some() && self.role_of(program, node.inputs[0].value).is_none()
                    }
                    _ => true,
                }
        })
    }

    /// Both groups as one, in the shape of either, if that is valid.
    fn merged(&self, other: &Self, program: &Program) -> Option<Self> {
        let mut members = [&self.members[..], &other.members].concat();
        members.sort_unstable_by_key(|member| member.0);
        let mut merged = Self { shape: Shape::new(), members, start: self.start.min(other.start) };
        let shapes = [&other.shape].into_iter().chain((self.shape != other.shape).then_some(&self.shape));
        let fits = |shape: &Shape| {
            merged.shape = shape.clone();
            merged.members.len() <= MOST_MEMBERS && merged.is_valid(program)
        };
        shapes.into_iter().any(fits).then_some(merged)
    }
}

/// The role and the shape in which `node` could be fused.
fn role(program: &Program, node: &Node) -> Option<(Role, Shape)> {
    let own = |view: &Ref| if view.shape().is_empty() { Shape::from(&[1][..]) } else { view.shape().into() };
    match &node.op {
        Op::Map(..) => Some((Role::Elements, own(&node.inputs[0]))),
        Op::Update(_) => Some((Role::Update, own(&node.inputs[1]))),
        Op::Sum(dims) if backend(program.values[node.outputs[0]].device).fuses_sums() => {
            let (shape, kept) = (node.inputs[0].shape(), program.numel(node.outputs[0]));
            let with_row = |outer: &[usize], row: usize| outer.iter().copied().chain([row]).collect();
            match shape.len() - dims.len() {
                0 => Some((Role::Total, shape.into())),
                first if dims[0] == first => {
                    Some((Role::SumRows, with_row(&shape[..first], node.inputs[0].numel() / kept)))
                }
                _ if dims[dims.len() - 1] == dims.len() - 1 => {
                    Some((Role::Columns, with_row(&shape[..dims.len()], kept)))
                }
                _ => None,
            }
        }
        _ => None,
    }
}

/// The groups, each of which stands for the nodes that are its members.
fn groups(program: &Program) -> Vec<Group> {
    let (mut closed, mut open, mut unfused) = (Vec::new(), Vec::<Group>::new(), 0);
    for (position, node) in program.nodes.iter().enumerate().filter(|(_, node)| !node.op.is_given()) {
        closed.extend(open.extract_if(.., |group| unfused - group.start > MOST_SKIPPED));
        let feeds = |group: &mut Group| node.inputs.iter().any(|input| group.role_of(program, input.value).is_some());
        let mut feeding = Vec::from_iter(open.extract_if(.., feeds));
        let Some((role, shape)) = role(program, node) else {
            closed.extend(feeding);
            unfused += 1;
            continue;
        };
        let alone = |role| Group { shape: shape.clone(), members: vec![(position, role)], start: unfused };
        let mut own = alone(role);
        feeding.sort_by_key(|group| std::cmp::Reverse(group.shape.iter().product::<usize>()));
        for group in feeding {
            let per_row = || {
                (role == Role::Elements && own.members.len() == 1)
                    .then(|| alone(Role::PerRow).merged(&group, program))?
            };
            match own.merged(&group, program).or_else(per_row) {
                Some(merged) => own = merged,
                None => closed.push(group),
            }
        }
        // A group that reads the same large input shares the load.
        let is_large = |input: &&Ref| program.numel(input.value) >= input.numel() && input.numel() > 1;
        let is_sibling = |group: &Group| {
            let read = group.members.iter().flat_map(|&(member, _)| &program.nodes[member].inputs);
            read.into_iter().any(|other| node.inputs.iter().filter(is_large).any(|input| input == other))
        };
        let siblings = open.iter().enumerate().filter(|(_, group)| is_sibling(group));
        if let Some((sibling, merged)) =
            siblings.into_iter().find_map(|(at, group)| Some((at, own.merged(group, program)?)))
        {
            open.remove(sibling);
            own = merged;
        }
        open.push(own);
        if open.len() > MOST_MEMBERS {
            closed.push(open.remove(0));
        }
    }
    closed.into_iter().chain(open).filter(|group| group.members.len() > 1).collect()
}

/// `program` with each group of two nodes or more as one node.
pub fn chains(program: &Program) -> Program {
    let (mut nodes, uses) = (Vec::from_iter(program.nodes.iter().cloned().map(Some)), program.uses());
    for group in groups(program) {
        group.members.iter().for_each(|&(member, _)| nodes[member] = None);
        nodes[group.members[group.members.len() - 1].0] = Some(chain::node(program, &group, &uses));
    }
    // Pruning, which follows, tells each value its new maker.
    Program { nodes: nodes.into_iter().flatten().collect(), ..program.clone() }
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;

    fn fused(shapes: &[&[usize]], build: impl FnOnce(&mut Program, &[Ref]) -> Vec<Ref>) -> Vec<String> {
        ops(super::chains(&program(shapes, build)))
    }

    #[test]
    fn a_norm_and_a_sum_of_columns_are_one_kernel() {
        let kernels = fused(&[&[8, 5]], |p, x| {
            let squares = p.apply(Square, x);
            let norms = p.sum(&squares, &[1]);
            let norms = p.apply(Sqrt, &[norms]);
            let scaled = p.apply(Div, &[x[0].clone(), norms.expand(&[8, 5])]);
            vec![p.sum(&scaled, &[0])]
        });
        assert_eq!(kernels, ["fused(Square, Sum, Sqrt, Div, Sum)"]);
    }

    #[test]
    fn a_value_that_is_read_in_another_order_ends_its_kernel() {
        let kernels = fused(&[&[5, 5]], |p, x| {
            let y = p.apply(Exp, x);
            let sum = p.apply(Add, &[y.clone(), y.with(y.layout.transpose(0, 1))]);
            vec![p.apply(Sin, &[sum])]
        });
        assert_eq!(kernels, ["Exp", "fused(Add, Sin)"]);
    }

    #[test]
    fn a_stencil_stores_straight_into_its_window() {
        let kernels = fused(&[&[10]], |p, x| {
            let [left, middle, right] = [0, 1, 2].map(|start| x[0].with(x[0].layout.slice(0, start, 8, 1)));
            let sum = p.apply(Add, &[left, right]);
            vec![p.update(&x[0], &middle.layout, &sum)]
        });
        assert_eq!(kernels, ["fused(Add, Update)"]);
    }
}
