//! The history of recent iterations, which approximates the inverse Hessian.

use crate::flat::dot;
use crate::saved;
use std::collections::VecDeque;
use wengert_core::{Result, ensure};
use wengert_io::StateDict;
use wengert_ops::Tensor;
use wengert_ops::options::AddOptions;

/// An iteration with less curvature than this would spoil the estimate, and is left out of the history.
const LEAST_CURVATURE: f64 = 1e-10;

/// The history. Its vectors are never written once they are in use, so a clone is a cheap snapshot.
#[derive(Clone, Debug, Default)]
pub(super) struct Memory {
    /// Oldest first.
    moves: VecDeque<Move>,
    /// The latest step and the gradient before it. The step joins `moves` once the gradient after it is known.
    latest: Option<(Tensor, Tensor)>,
}

#[derive(Clone, Debug)]
struct Move {
    step: Tensor,
    /// The change in the gradient.
    change: Tensor,
    /// `dot(step, change)`
    curvature: f64,
}

impl Memory {
    pub(super) fn is_new(&self) -> bool {
        self.latest.is_none()
    }

    pub(super) fn note(&mut self, gradient: &Tensor, step: Tensor) {
        self.latest = Some((step, gradient.clone()));
    }

    /// Adds the latest step to the history, and returns minus the estimated inverse Hessian times `gradient`, by the
    /// two-loop recursion.
    pub(super) fn direction(&mut self, gradient: &Tensor, history_size: usize) -> Result<Tensor> {
        if let Some((step, before)) = self.latest.take() {
            let change = gradient.sub(before)?;
            let curvature = dot(&change, &step)?;
            if curvature > LEAST_CURVATURE {
                self.moves.drain(..self.moves.len().saturating_sub(history_size - 1));
                self.moves.push_back(Move { step, change, curvature });
            }
        }
        let (direction, mut weights) = (gradient.neg()?, Vec::with_capacity(self.moves.len()));
        let add = |vector: &Tensor, factor: f64| direction.add_with_(vector, AddOptions::new().alpha(factor));
        for Move { step, change, curvature } in self.moves.iter().rev() {
            let weight = dot(step, &direction)? / curvature;
            add(change, -weight)?;
            weights.push(weight);
        }
        if let Some(Move { change, curvature, .. }) = self.moves.back() {
            direction.mul_(curvature / dot(change, change)?)?;
        }
        for (Move { step, change, curvature }, weight) in self.moves.iter().zip(weights.into_iter().rev()) {
            add(step, weight - dot(change, &direction)? / curvature)?;
        }
        Ok(direction)
    }

    /// Handles on the vectors, and how many moves they describe, the latest included.
    pub(super) fn entries(&self) -> StateDict {
        let mut state = StateDict::new();
        state.insert("moves", saved::count_tensor(self.moves.len() + usize::from(!self.is_new())));
        for (index, Move { step, change, .. }) in self.moves.iter().enumerate() {
            state.insert(format!("history.{index}.step"), step.clone());
            state.insert(format!("history.{index}.change"), change.clone());
        }
        if let Some((step, gradient)) = &self.latest {
            state.extend([("latest.step", step.clone()), ("latest.gradient", gradient.clone())]);
        }
        state
    }

    /// An empty history of the length that `state` claims, whose [`entries`](Self::entries) are to be filled.
    pub(super) fn blank(state: &StateDict, vector: impl Fn() -> Result<Tensor>) -> Result<Self> {
        // Cap the count at the number of entries, so that a false count is refused without exhausting memory.
        let count = saved::count(state, "moves")?.unwrap_or(0).min(state.len());
        let moves = (1..count).map(|_| Ok(Move { step: vector()?, change: vector()?, curvature: 0.0 }));
        let latest = if count > 0 { Some((vector()?, vector()?)) } else { None };
        Ok(Self { moves: moves.collect::<Result<_>>()?, latest })
    }

    /// Completes a [`blank`](Self::blank) that has been filled.
    pub(super) fn filled(mut self, history_size: usize) -> Result<Self> {
        let count = self.moves.len();
        ensure!(
            count <= history_size,
            Value,
            "the state remembers {count} moves, and history_size is {history_size}, so nothing was loaded"
        );
        for Move { step, change, curvature } in &mut self.moves {
            *curvature = dot(change, step)?;
        }
        Ok(self)
    }
}
