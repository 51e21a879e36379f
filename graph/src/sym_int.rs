//! Symbolic sizes.

use std::collections::BTreeMap;
use std::ops::{Add, Mul};

/// A size as a polynomial in the open dims, with whole coefficients, such as `batch*seq` or `2*batch+1`.
///
/// A term's key lists the dims that it multiplies, by their positions, in rising order. No coefficient is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SymInt(BTreeMap<Vec<usize>, i128>);

impl SymInt {
    /// A number that depends on no dim.
    pub fn constant(number: impl TryInto<i128>) -> Self {
        Self::from_terms([(Vec::new(), number.try_into().unwrap_or(i128::MAX))])
    }

    /// The size of one open dim.
    pub fn dim(dim: usize) -> Self {
        Self::from_terms([(vec![dim], 1)])
    }

    fn from_terms(terms: impl IntoIterator<Item = (Vec<usize>, i128)>) -> Self {
        let mut sum = BTreeMap::<_, i128>::new();
        for (dims, coefficient) in terms {
            let total = sum.entry(dims).or_default();
            *total = total.saturating_add(coefficient);
        }
        sum.retain(|_, coefficient| *coefficient != 0);
        Self(sum)
    }

    /// The dims that each term multiplies, and its coefficient.
    pub fn terms(&self) -> impl Iterator<Item = (&[usize], i128)> {
        self.0.iter().map(|(dims, &coefficient)| (&dims[..], coefficient))
    }

    /// The value, if it depends on no dim.
    pub fn number(&self) -> Option<i64> {
        self.0.keys().all(Vec::is_empty).then(|| self.value(&[])?.try_into().ok())?
    }

    /// The [`number`](Self::number), if it is a size.
    pub fn known(&self) -> Option<usize> {
        self.number()?.try_into().ok()
    }

    /// The open dim that this is the size of, if it is just that.
    pub fn as_dim(&self) -> Option<usize> {
        if let [(&[dim], 1)] = self.terms().collect::<Vec<_>>()[..] { Some(dim) } else { None }
    }

    /// The value for these sizes of the dims, unless it overflows.
    pub(crate) fn value(&self, dims: &[usize]) -> Option<i128> {
        self.terms().try_fold(0i128, |sum, (factors, coefficient)| {
            sum.checked_add(
                factors.iter().try_fold(coefficient, |product, &dim| product.checked_mul(dims[dim] as i128))?,
            )
        })
    }

    /// The [`value`](Self::value), if it is a size.
    pub(crate) fn at(&self, dims: &[usize]) -> Option<usize> {
        self.value(dims)?.try_into().ok()
    }

    /// The formula, given the names of the dims.
    pub(crate) fn show(&self, names: &[String]) -> String {
        let (mut terms, mut text): (Vec<_>, _) = (self.terms().collect(), String::new());
        terms.sort_by_key(|(dims, _)| std::cmp::Reverse(dims.len()));
        for (dims, coefficient) in terms {
            let number = (dims.is_empty() || coefficient.abs() != 1).then(|| coefficient.abs().to_string());
            let factors: Vec<_> = number.into_iter().chain(dims.iter().map(|&dim| names[dim].clone())).collect();
            text += if coefficient < 0 {
                "-"
            } else if text.is_empty() {
                ""
            } else {
                "+"
            };
            text += &factors.join("*");
        }
        if text.is_empty() { "0".into() } else { text }
    }
}

impl Add for &SymInt {
    type Output = SymInt;

    fn add(self, other: Self) -> SymInt {
        SymInt::from_terms(self.0.iter().chain(&other.0).map(|(dims, &coefficient)| (dims.clone(), coefficient)))
    }
}

impl Mul for &SymInt {
    type Output = SymInt;

    fn mul(self, other: Self) -> SymInt {
        let pairs = self.terms().flat_map(|first| other.terms().map(move |second| (first, second)));
        SymInt::from_terms(pairs.map(|((dims, first), (other_dims, second))| {
            let mut dims = [dims, other_dims].concat();
            dims.sort_unstable();
            (dims, first.saturating_mul(second))
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_collects_terms() {
        let (a, b, names) = (SymInt::dim(0), SymInt::dim(1), ["a".into(), "b".into()]);
        let product = &(&a + &SymInt::constant(-1)) * &(&(&b * &SymInt::constant(2)) + &a);
        assert_eq!((product.show(&names), product.at(&[3, 5])), ("a*a+2*a*b-a-2*b".into(), Some(26)));
        assert_eq!((&a + &(&a * &SymInt::constant(-1))).known(), Some(0));
        assert_eq!((b.as_dim(), product.as_dim(), product.at(&[0, 1])), (Some(1), None, None));
    }
}
