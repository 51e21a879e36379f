//! Products of several matrices.

use super::matmul::check_inner;
use crate::internal::*;

/// For each run `first..=last` of matrices, the position of the last factor of its left part in the cheapest order.
/// Matrix `i` has `sides[i]` rows and `sides[i + 1]` columns.
fn cheapest_splits(sides: &[f64]) -> Vec<Vec<usize>> {
    let count = sides.len() - 1;
    let (mut costs, mut splits) = (vec![vec![0.0; count]; count], vec![vec![0; count]; count]);
    for (first, last) in (1..count).flat_map(|span| (0..count - span).map(move |first| (first, first + span))) {
        let cost = |at: usize| costs[first][at] + costs[at + 1][last] + sides[first] * sides[at + 1] * sides[last + 1];
        let best = (first..last).min_by(|&a, &b| cost(a).total_cmp(&cost(b))).unwrap_or(first);
        (costs[first][last], splits[first][last]) = (cost(best), best);
    }
    splits
}

fn multiply(factors: &[Tensor], splits: &[Vec<usize>], first: usize, last: usize) -> Result<Tensor> {
    if first == last {
        return Ok(factors[first].clone());
    }
    let at = first + dispatch::heuristic(splits[first][last] - first, last - first);
    multiply(factors, splits, first, at)?.matmul(multiply(factors, splits, at + 1, last)?)
}

/// Finding the order takes cubic time in the number of matrices.
const MOST_FACTORS: usize = 1000;

impl Tensor {
    /// The product of 2 to 1000 matrices, in the order that takes the fewest multiplications. The first and the last
    /// may be vectors.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let (swap, vector) = (Tensor::new([[0, 1], [1, 0]]), Tensor::new([1, 2]));
    /// assert_eq!(Tensor::multi_dot([&swap, &swap, &swap, &vector])?, Tensor::new([2, 1]));
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "chain_matmul")]
    #[track_caller]
    pub fn multi_dot(factors: impl IntoIterator<Item: AsRef<Self>>) -> Result<Self> {
        call("multi_dot", || {
            let factors = Vec::from_iter(factors.into_iter().map(|factor| factor.as_ref().clone()));
            let count = factors.len();
            ensure!((2..=MOST_FACTORS).contains(&count), Value, "it takes 2 to {MOST_FACTORS} factors, not {count}");
            for (position, factor) in factors.iter().enumerate() {
                let is_valid = factor.ndim() == 2 || (factor.ndim() == 1 && (position == 0 || position == count - 1));
                ensure!(is_valid, Shape, "factor {position} must be a matrix, not of shape {:?}", factor.shape());
            }
            factors.windows(2).try_for_each(|pair| check_inner(&pair[0], &pair[1]))?;
            let outer_side = |end: &Self, dim: usize| if end.ndim() == 2 { end.shape()[dim] } else { 1 };
            let inner_sides = factors[1..].iter().map(|factor| factor.shape()[0]);
            let sides =
                [outer_side(&factors[0], 0)].into_iter().chain(inner_sides).chain([outer_side(&factors[count - 1], 1)]);
            multiply(&factors, &cheapest_splits(&Vec::from_iter(sides.map(|side| side as f64))), 0, count - 1)
        })
    }
}
