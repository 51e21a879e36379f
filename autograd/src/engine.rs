//! The backward pass.
//!
//! A pass first finds the nodes between the roots and the wanted gradients, and fails before anything has run if one of
//! them cannot run. Then it runs each node once all its consumers have, on the calling thread and with no recursion.

use crate::accumulate::{PartialSums, Term};
use crate::graph::{Edge, Node, Slots, Step, Value};
use crate::with_tape;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::collections::BinaryHeap;
use std::sync::Arc;
use wengert_core::Result;

/// How a pass treats the graph.
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    /// Keeps the saved values, so that the graph can be walked again.
    pub retain_graph: bool,
    /// Records the pass itself, so that its results can be differentiated.
    pub create_graph: bool,
}

/// A pass from some roots to every store that they depend on.
pub struct Backward<'a, V: Value> {
    roots: &'a [Edge<V>],
    plan: GraphTask<'a, V>,
}

impl<'a, V: Value> Backward<'a, V> {
    /// Finds the nodes to run. Fails if an earlier pass freed what one of them needs.
    pub fn plan(roots: &'a [Edge<V>]) -> Result<Self> {
        Ok(Self { roots, plan: GraphTask::new(roots, 0, |node| node.body().observers.any())? })
    }

    /// The stores that the pass leads to.
    pub fn stores(&self) -> impl Iterator<Item = Arc<V::Store>> + use<'_, 'a, V> {
        let wanted = self.plan.tasks.iter().filter(|task| task.wanted);
        wanted.flat_map(|task| task.node.stores())
    }

    /// Sends each seed back from its root, and hands each store's gradient to `arrive` as soon as it is complete. The
    /// stores themselves are not written, so the caller can leave every gradient unchanged if the pass fails.
    pub fn run(self, seeds: Vec<V>, pass: Pass, mut arrive: impl FnMut(Arc<V::Store>, V) -> Result<()>) -> Result<()> {
        self.plan.run(self.roots, seeds, pass, |node, gradients, runs| {
            let stores = node.body().observers.stores();
            let count = stores.len();
            for (index, (output, store)) in stores.into_iter().enumerate() {
                if let Some(value) = take_or_duplicate(&mut gradients[output], runs || index + 1 < count)? {
                    arrive(store, value)?;
                }
            }
            Ok(())
        })
    }
}

/// Sends each seed back from its edge, and gives the gradient at each of `inputs`, or `None` if none arrives.
///
/// Before anything runs, `unreached` is called with the position of each input that the roots do not depend on.
pub fn gradients<V: Value>(
    roots: &[Edge<V>],
    seeds: Vec<V>,
    inputs: &[Edge<V>],
    pass: Pass,
    unreached: impl FnMut(usize) -> Result<()>,
) -> Result<Vec<Option<V>>> {
    let mut asked = FxHashMap::<usize, SmallVec<[usize; 1]>>::default();
    for (position, input) in inputs.iter().enumerate() {
        asked.entry(input.node.id()).or_default().push(position);
    }
    let oldest = inputs.iter().map(|input| input.node.sequence()).min().unwrap_or(u64::MAX);
    let plan = GraphTask::new(roots, oldest, |node| asked.contains_key(&node.id()))?;
    // Compare edges, not nodes: the roots may depend on one output of a node and not on another.
    let mut reached = vec![false; inputs.len()];
    for edge in roots.iter().chain(plan.tasks.iter().flat_map(|task| task.node.inputs().iter().flatten())) {
        let positions = asked.get(&edge.node.id()).into_iter().flatten();
        positions.for_each(|&position| reached[position] |= inputs[position].output == edge.output);
    }
    (0..inputs.len()).filter(|&input| !reached[input]).try_for_each(unreached)?;

    let mut found: Vec<_> = inputs.iter().map(|_| None).collect();
    plan.run(roots, seeds, pass, |node, gradients, runs| {
        let positions = &asked[&node.id()];
        for (index, &position) in positions.iter().enumerate() {
            found[position] =
                take_or_duplicate(&mut gradients[inputs[position].output], runs || index + 1 < positions.len())?;
        }
        Ok(())
    })?;
    Ok(found)
}

/// Takes the gradient, leaving a duplicate if it is `still_needed`.
fn take_or_duplicate<V: Value>(gradient: &mut Option<V>, still_needed: bool) -> Result<Option<V>> {
    match gradient.take() {
        Some(value) if still_needed => {
            let (kept, given) = value.duplicate()?;
            *gradient = Some(kept);
            Ok(Some(given))
        }
        taken => Ok(taken),
    }
}

struct NodeTask<'a, V: Value> {
    node: &'a Node<V>,
    /// Where the gradient of each input goes. After planning, an input that leads to no wanted node has `None`.
    inputs: Slots<Destination>,
    /// Whether the caller wants this node's own gradients.
    wanted: bool,
    /// Whether some input leads to something wanted.
    runs: bool,
    /// How many of this node's consumers have yet to run.
    dependencies: u32,
    /// How many gradients each output receives.
    terms: SmallVec<[u32; 4]>,
    gradients: Slots<V>,
}

#[derive(Clone, Copy)]
struct Destination {
    task: u32,
    /// The rank of this gradient among those of the same output.
    rank: u32,
}

struct GraphTask<'a, V: Value> {
    tasks: Vec<NodeTask<'a, V>>,
    /// The task of each node, by its id.
    index: FxHashMap<usize, u32>,
    partial_sums: PartialSums<V>,
}

impl<'a, V: Value> GraphTask<'a, V> {
    /// `oldest` is the least sequence number of a wanted node. A node that is no newer cannot depend on a wanted one,
    /// so the search stops there. Taking a gradient in an unrolled loop thus visits its own step, not all earlier
    /// steps.
    fn new(roots: &'a [Edge<V>], oldest: u64, wanted: impl Fn(&Node<V>) -> bool) -> Result<Self> {
        let index = FxHashMap::with_capacity_and_hasher(32, Default::default());
        let mut plan = Self { tasks: Vec::with_capacity(32), index, partial_sums: PartialSums::new() };
        let mut path = Vec::new();
        for root in roots {
            plan.visit(&root.node, &wanted, &mut path);
            while let Some(&current) = path.last() {
                let task = &plan.tasks[current];
                match task.node.inputs().get(task.inputs.len()).filter(|_| task.node.sequence() > oldest) {
                    Some(input) => {
                        let input = input.as_ref().map(|edge| plan.visit(&edge.node, &wanted, &mut path));
                        plan.tasks[current].inputs.push(input.map(|task| Destination { task, rank: 0 }));
                    }
                    None => {
                        path.pop();
                        plan.finish_visit(current)?;
                    }
                }
            }
        }
        Ok(plan)
    }

    /// The index of the task of `node`. A new task is pushed on `path`, the stack of the depth-first search.
    fn visit(&mut self, node: &'a Node<V>, wanted: impl Fn(&Node<V>) -> bool, path: &mut Vec<usize>) -> u32 {
        *self.index.entry(node.id()).or_insert_with(|| {
            let (gradients, terms) = match node.rule().outputs().len() {
                1 => (Slots::from_buf_and_len([None, None], 1), SmallVec::from_buf_and_len([0; 4], 1)),
                outputs => ((0..outputs).map(|_| None).collect(), smallvec![0; outputs]),
            };
            path.push(self.tasks.len());
            self.tasks.push(NodeTask {
                node,
                inputs: smallvec![],
                wanted: wanted(node),
                runs: false,
                dependencies: 0,
                terms,
                gradients,
            });
            self.tasks.len() as u32 - 1
        })
    }

    /// Decides whether a task runs, once that is decided for all its inputs.
    fn finish_visit(&mut self, current: usize) -> Result<()> {
        let node = self.tasks[current].node;
        for (slot, edge) in node.inputs().iter().enumerate().take(self.tasks[current].inputs.len()) {
            let (Some(Destination { task, .. }), Some(edge)) = (self.tasks[current].inputs[slot], edge) else {
                continue;
            };
            let input = &mut self.tasks[task as usize];
            if input.wanted || input.runs {
                input.dependencies += 1;
                self.tasks[current].inputs[slot] = Some(self.add_term(task, edge));
                self.tasks[current].runs = true;
            } else {
                self.tasks[current].inputs[slot] = None;
            }
        }
        let task = &self.tasks[current];
        if task.runs { task.node.rule().check_ready() } else { Ok(()) }
    }

    /// Counts one more gradient for the output of `task` that `edge` names.
    fn add_term(&mut self, task: u32, edge: &Edge<V>) -> Destination {
        let count = &mut self.tasks[task as usize].terms[edge.output];
        *count += 1;
        Destination { task, rank: *count - 1 }
    }

    #[inline]
    fn deliver(&mut self, to: Destination, edge: &Edge<V>, gradient: Option<V>) -> Result<()> {
        let (task, gradient) =
            (&mut self.tasks[to.task as usize], gradient.map(|it| it.conform(edge.spec())).transpose()?);
        let term = Term { value: (to.task, edge.output as u32), rank: to.rank, count: task.terms[edge.output] };
        task.gradients[edge.output] = self.partial_sums.add(term, gradient)?;
        Ok(())
    }

    /// `arrive` gets each wanted node, its complete gradients, and whether the node's rule still needs them.
    fn run(
        mut self,
        roots: &[Edge<V>],
        seeds: Vec<V>,
        pass: Pass,
        mut arrive: impl FnMut(&Node<V>, &mut Slots<V>, bool) -> Result<()>,
    ) -> Result<()> {
        with_tape(pass.create_graph, || {
            let of_roots: SmallVec<[_; 2]> =
                roots.iter().map(|root| self.add_term(self.index[&root.node.id()], root)).collect();
            for ((root, to), seed) in roots.iter().zip(of_roots).zip(seeds) {
                self.deliver(to, root, Some(seed))?;
            }
            // The latest node runs first, which mirrors the forward pass and so frees memory as early as possible. A
            // node whose rule does not run, such as a leaf, goes before all others, so that its gradient is available
            // early.
            let entry =
                |task: &NodeTask<V>, index: usize| (if task.runs { task.node.sequence() } else { u64::MAX }, index);
            let starts =
                self.tasks.iter().zip(0..).filter(|(task, _)| task.dependencies == 0 && (task.wanted || task.runs));
            let mut ready: BinaryHeap<_> = starts.map(|(task, index)| entry(task, index)).collect();

            while let Some((_, current)) = ready.pop() {
                let task = &mut self.tasks[current];
                let (node, inputs) = (task.node, std::mem::take(&mut task.inputs));
                let mut gradients = std::mem::take(&mut task.gradients);
                if node.body().observers.any() {
                    node.body().observers.run_hooks(&mut gradients)?;
                }
                if task.wanted {
                    arrive(node, &mut gradients, task.runs)?;
                }
                let mut results = Slots::new();
                if task.runs && gradients.iter().any(Option::is_some) {
                    let mut needs = SmallVec::<[bool; 8]>::new();
                    inputs.iter().for_each(|input| needs.push(input.is_some()));
                    results =
                        node.rule().backward(Step { node, needs: &needs, retain: pass.retain_graph }, gradients)?;
                }
                for (slot, (input, edge)) in inputs.iter().zip(node.inputs()).enumerate() {
                    let (Some(to), Some(edge)) = (*input, edge) else { continue };
                    self.deliver(to, edge, results.get_mut(slot).and_then(Option::take))?;
                    let input = to.task as usize;
                    self.tasks[input].dependencies -= 1;
                    if self.tasks[input].dependencies == 0 {
                        ready.push(entry(&self.tasks[input], input));
                    }
                }
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rule;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    impl Value for f64 {
        type Spec = ();
        type Meta = ();
        type Store = ();

        fn conform(self, (): &()) -> Result<Self> {
            Ok(self)
        }

        fn accumulate(self, other: Self) -> Result<Self> {
            Ok(self + other)
        }

        fn duplicate(self) -> Result<(Self, Self)> {
            Ok((self, self))
        }
    }

    /// A weighted sum, which counts how often it runs.
    struct Weighted(Vec<f64>, Arc<AtomicUsize>);

    impl Rule<f64> for Weighted {
        fn outputs(&self) -> &[()] {
            &[()]
        }

        fn meta(&self) -> &() {
            &()
        }

        fn check_ready(&self) -> Result<()> {
            Ok(())
        }

        fn backward(&self, _: Step<f64>, gradients: Slots<f64>) -> Result<Slots<f64>> {
            self.1.fetch_add(1, Relaxed);
            Ok(self.0.iter().map(|weight| Some(weight * gradients[0]?)).collect())
        }
    }

    fn sum(runs: &Arc<AtomicUsize>, terms: &[(f64, &Edge<f64>)]) -> Edge<f64> {
        let (weights, inputs) = terms.iter().map(|&(weight, edge)| (weight, Some(edge.clone()))).unzip();
        Node::new(Weighted(weights, runs.clone()), inputs).into_edge(0)
    }

    const PASS: Pass = Pass { retain_graph: true, create_graph: false };

    #[test]
    fn each_node_on_the_way_runs_once_and_no_other() {
        let runs = Arc::default();
        let (x, other) = (sum(&runs, &[]), sum(&runs, &[]));
        let (shared, aside) = (sum(&runs, &[(2.0, &x)]), sum(&runs, &[(7.0, &other)]));
        let root = sum(&runs, &[(3.0, &shared), (1.0, &sum(&runs, &[(5.0, &shared)])), (1.0, &aside)]);
        let found = gradients(&[root], vec![1.0], &[x, shared], PASS, |_| unreachable!()).unwrap();
        assert_eq!((found, runs.load(Relaxed)), (vec![Some(16.0), Some(8.0)], 3));
    }

    #[test]
    fn a_long_chain_runs_and_drops_on_a_small_stack() {
        let run = || {
            let (runs, store) = (Arc::default(), Arc::new(()));
            let x = sum(&runs, &[]);
            x.add_store(&store);
            let root = (0..200_000).fold(x, |edge, _| sum(&runs, &[(0.5, &edge), (0.5, &edge)]));
            let mut arrived = 0.0;
            Backward::plan(&[root])
                .unwrap()
                .run(vec![3.0], PASS, |_, gradient| {
                    arrived += gradient;
                    Ok(())
                })
                .unwrap();
            arrived
        };
        assert_eq!(std::thread::Builder::new().stack_size(128 << 10).spawn(run).unwrap().join().unwrap(), 3.0);
    }
}
