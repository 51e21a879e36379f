//! Branches and loops. A subgraph runs op by op, so gradients flow through what it ran.

use super::prelude::*;
use crate::import::body::Body;

pub(super) const OPERATORS: &[Definition] = &[
    op("If", "#condition captures?*", branch),
    op("Loop", "#trips? #condition? x?*", repeat),
    op("Scan", "x?*", scan),
];

/// The most iterations of one `Loop`, so that one whose condition never fails ends with an error.
const MAX_TRIPS: i64 = 1 << 20;

fn branch(node: &mut Attributes) -> Result<Run> {
    let branches = [node.body("else_branch")?, node.body("then_branch")?];
    many(move |x| {
        ensure!(x.len() == 1 + branches[0].captures, Value, "it takes only a condition");
        branches[usize::from(x[0].item::<bool>()?)].run(Vec::new(), x)
    })
}

/// The node's own inputs from `first` on.
fn operands(x: &Inputs, first: usize, body: &Body) -> Result<Vec<Tensor>> {
    let own = x.len() - body.captures;
    ensure!(own >= first, Value, "it has {own} inputs, but takes at least {first}");
    (first..own).map(|input| x.get(input).cloned().ok_or_else(|| error!(Value, "it lacks its input {input}"))).collect()
}

/// What each iteration gave for the output `position` of `body`, along a new first dim.
fn stacked(steps: &[Tensor], body: &Body, position: usize) -> Result<Tensor> {
    match steps {
        [] => body.no_steps(position),
        _ => Tensor::stack(steps, 0),
    }
}

fn repeat(node: &mut Attributes) -> Result<Run> {
    let body = node.body("body")?;
    many(move |x| {
        let mut carried = operands(x, 2, &body)?;
        let first_scanned = 1 + carried.len();
        ensure!(body.outputs() >= first_scanned, Value, "its body must give a condition and {} values", carried.len());
        let (trips, mut condition) = (x.item(0)?.unwrap_or(i64::MAX), x.get(1).cloned().unwrap_or(Tensor::new(true)));
        let mut scanned = vec![Vec::new(); body.outputs() - first_scanned];
        for trip in 0..trips {
            if !condition.item::<bool>()? {
                break;
            }
            ensure!(trip < MAX_TRIPS, Value, "it has not ended after {MAX_TRIPS} iterations, which is the limit");
            carried = body.run([vec![Tensor::new(trip), condition.clone()], carried].concat(), x)?;
            scanned.iter_mut().zip(carried.split_off(first_scanned)).for_each(|(steps, step)| steps.push(step));
            let next = carried.remove(0);
            // A loop with only a number of trips ignores its body's condition.
            if x.get(1).is_some() {
                condition = next;
            }
        }
        let scanned = scanned.iter().zip(first_scanned..).map(|(steps, position)| stacked(steps, &body, position));
        carried.into_iter().map(Ok).chain(scanned).collect()
    })
}

struct Scan {
    body: Body,
    /// How many of the inputs, at their end, are scanned.
    count: usize,
    /// The axis and the direction of each scanned input, and of each scanned output. A list may be left out.
    inputs: [Vec<i64>; 2],
    outputs: [Vec<i64>; 2],
}

/// In opset 8 the first input is the lengths of the sequences, and the others have a batch dim in front.
fn scan(node: &mut Attributes) -> Result<Run> {
    let (body, count, is_batched) = (node.body("body")?, node.count("num_scan_inputs")?, node.version < 9);
    ensure!(!is_batched || !node.has_input(0), Value, "its `sequence_lens` is not supported");
    let mut list = |name| node.or::<Vec<i64>>(name, Vec::new());
    let inputs = [list("scan_input_axes")?, list(if is_batched { "directions" } else { "scan_input_directions" })?];
    let scan = Scan { body, count, inputs, outputs: [list("scan_output_axes")?, list("scan_output_directions")?] };
    many(move |x| {
        let inputs = operands(x, usize::from(is_batched), &scan.body)?;
        let (true, Some(first)) = (is_batched, inputs.first()) else { return scan.run(inputs, x) };
        let sample = |sample| scan.run(inputs.iter().map(|it| it.select(0, sample)).collect::<Result<_>>()?, x);
        let samples = (0..first.size(0)?).map(sample).collect::<Result<Vec<_>>>()?;
        (0..scan.body.outputs()).map(|output| Tensor::stack(samples.iter().map(|it| &it[output]), 0)).collect()
    })
}

impl Scan {
    fn run(&self, mut states: Vec<Tensor>, node: &Inputs) -> Result<Vec<Tensor>> {
        let Self { body, count, inputs, outputs } = self;
        let setting =
            |lists: &[Vec<i64>; 2], at: usize| lists.each_ref().map(|list| list.get(at).copied().unwrap_or(0));
        let turned = |x: Tensor, direction: i64| if direction == 0 { Ok(x) } else { x.flip(0) };
        let kept = states.len().checked_sub(*count).filter(|&kept| kept <= body.outputs());
        let kept = kept.ok_or_else(|| error!(Value, "its inputs and its body do not fit {count} scanned inputs"))?;
        let to_front = |(at, x): (usize, Tensor)| {
            let [dim, direction] = setting(inputs, at);
            turned(x.movedim(dim, 0)?, direction)
        };
        let sequences = states.split_off(kept).into_iter().enumerate().map(to_front).collect::<Result<Vec<_>>>()?;
        let len = sequences[0].size(0)?;
        ensure!(
            sequences.iter().all(|it| it.shape().first() == Some(&len)),
            Shape,
            "the scanned inputs differ in length"
        );
        ensure!(len as i64 <= MAX_TRIPS, Value, "it takes {len} iterations, and the limit is {MAX_TRIPS}");
        let mut scanned = vec![Vec::new(); body.outputs() - kept];
        for step in 0..len {
            let items = sequences.iter().map(|sequence| sequence.select(0, step));
            states = body.run(states.into_iter().map(Ok).chain(items).collect::<Result<_>>()?, node)?;
            scanned.iter_mut().zip(states.split_off(kept)).for_each(|(steps, step)| steps.push(step));
        }
        let placed = |(at, steps): (usize, &Vec<Tensor>)| {
            let [dim, direction] = setting(outputs, at);
            turned(stacked(steps, body, kept + at)?, direction)?.movedim(0, dim)
        };
        states.into_iter().map(Ok).chain(scanned.iter().enumerate().map(placed)).collect()
    }
}
