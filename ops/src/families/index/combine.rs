//! Scatters that reduce the values that meet in one element.

use super::picks::Picks;
use crate::families::pointwise::only_where;
use crate::internal::*;
use crate::primitive::InPlace;
use wengert_core::Target;
use wengert_core::kernel::Reduction;

/// How [`Tensor::scatter_reduce`] reduces the values that meet in one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ScatterReduction {
    /// The sum of the values.
    Sum,
    /// The product of the values. Where three or more zeros meet, derivatives past the second are refused.
    Prod,
    /// The mean of the values, rounded down for integers.
    Mean,
    /// The greatest, or NaN if there is one. Ties share the gradient evenly.
    #[doc(alias = "amax")]
    Max,
    /// The least, or NaN if there is one. Ties share the gradient evenly.
    #[doc(alias = "amin")]
    Min,
}

/// Reduces `values`, one for each pick and of the target's dtype, into the picked elements of `target`.
pub(super) fn combine_(
    target: &Tensor,
    picks: &Picks,
    index: &[Tensor; 1],
    values: &Tensor,
    reduction: ScatterReduction,
    include_self: bool,
) -> Result<Tensor> {
    let reduction = match reduction {
        ScatterReduction::Sum if include_self => return picks.scatter_(target, index, values.into(), true),
        ScatterReduction::Sum => Reduction::Sum,
        ScatterReduction::Prod => Reduction::Prod,
        ScatterReduction::Max => Reduction::Max,
        ScatterReduction::Min => Reduction::Min,
        ScatterReduction::Mean => return average_(target, picks, index, values, include_self),
    };
    target
        .apply_in_place(Combine { picks: picks.clone(), reduction, include_self }, &[values.into(), (&index[0]).into()])
}

fn average_(target: &Tensor, picks: &Picks, index: &[Tensor], values: &Tensor, include_self: bool) -> Result<Tensor> {
    let dtype = target.dtype();
    ensure!(dtype != DType::Bool, DType, "{dtype} tensors have no mean");
    // Narrow integers are summed in `i64`, because their sum may overflow where their mean does not.
    let wide = if dtype.is_integer() && dtype != DType::U64 { DType::I64 } else { dtype::widened(dtype) };
    let totals = |first: Input, others: Input, dtype| {
        let totals = picks.scatter_(&Picks::scratch(target.shape(), dtype, target.device())?, index, first, false)?;
        picks.gather(&picks.scatter_(&totals, index, others, true)?, index)
    };
    let number = |number: usize| Input::Scalar(number.into(), DType::I64);
    let counts = totals(number(include_self.into()), number(1), DType::I64)?.to(wide)?;
    let old = picks.gather(target, index)?;
    let sums = totals(if include_self { (&old).into() } else { number(0) }, values.into(), wide)?;
    let means = if dtype.is_integer() { sums.floor_divide(counts)? } else { sums.div(counts)? };
    picks.scatter_(target, index, (&means).into(), false)
}

/// Inputs: the target, the values, the index.
#[derive(Clone)]
struct Combine {
    picks: Picks,
    reduction: Reduction,
    include_self: bool,
}

impl Primitive for Combine {
    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        self.picks.check(&inputs[0], &inputs[2..])?;
        let (dtype, ordered) = (inputs[0].dtype, matches!(self.reduction, Reduction::Max | Reduction::Min));
        ensure!(!(ordered && dtype.is_complex()), DType, "{dtype} numbers have no order");
        one(inputs[0].clone())
    }

    fn forward(&self, inputs: &[Array], _: &[Spec]) -> Result<Outputs> {
        one(super::picks::out_of_place(self, inputs)?)
    }

    fn flow(&self, input: usize) -> Flow {
        if input < 2 { Flow::Passes } else { Flow::Stops }
    }

    fn saves(&self, _: &[bool]) -> Saves {
        match self.reduction {
            Reduction::Sum => Saves::input(2),
            Reduction::Prod => Saves::INPUTS,
            Reduction::Max | Reduction::Min => Saves::INPUTS.and(Saves::OUTPUTS),
        }
    }

    fn backward(&self, context: &Context, g: Cotangents) -> Result<Gradients> {
        let g = g.only()?;
        let groups = Groups { op: self, index: [context.input(2)?] };
        let [of_target, of_values] = match self.reduction {
            Reduction::Sum => [g.clone(), groups.of_each_value(&g)?],
            Reduction::Prod => groups.pull_product(&g.widened()?, &context.input(0)?, &context.input(1)?)?,
            _ => groups.pull_extremum(&g.widened()?, &context.input(0)?, &context.input(1)?, &context.output(0)?)?,
        };
        let gradients = [groups.leave_out(of_target, false)?, of_values];
        context.each(|input| Ok(gradients[input].clone()))
    }

    fn kind(&self) -> OpKind {
        match self.include_self {
            true => OpKind::Scatter(self.picks.indexing(), Some(self.reduction)),
            false => OpKind::ScatterWithoutSelf(self.picks.indexing(), self.reduction),
        }
    }

    fn sizes(&mut self) -> Vec<&mut usize> {
        self.picks.shape.iter_mut().collect()
    }

    fn is_linear(&self) -> bool {
        self.reduction == Reduction::Sum
    }

    fn batch(&self, batch: &Batch) -> Batched {
        let (picks, mut inputs) = self.picks.batched(batch, true)?;
        // The rules need a value for each pick.
        inputs[1] = inputs[1].expand(&picks.shape)?;
        batch.apply(Self { picks, ..*self }, &inputs)
    }
}

impl InPlace for Combine {
    fn overwrite(&self, mut target: Target, others: &[Array]) -> Result<()> {
        let (layout, offsets) = self.picks.locate(target.layout(), &others[1..])?;
        let (backend, values) = (backend(target.device()), &others[0]);
        if !self.include_self {
            let neutral = match self.reduction {
                Reduction::Sum => Array::scalar(0.into(), target.dtype()),
                Reduction::Prod => Array::scalar(1.into(), target.dtype()),
                Reduction::Max | Reduction::Min => values.clone(),
            };
            backend.scatter(target.reborrow(), &layout, &offsets, &neutral, None)?;
        }
        backend.scatter(target, &layout, &offsets, values, Some(self.reduction))
    }
}

/// The groups that a scatter reduces: each is one element of the target and the values that were sent to it.
struct Groups<'a> {
    op: &'a Combine,
    index: [Tensor; 1],
}

impl Groups<'_> {
    /// For each value, the element of `by_group` that belongs to its group.
    fn of_each_value(&self, by_group: &Tensor) -> Result<Tensor> {
        self.op.picks.gather(by_group, &self.index)
    }

    /// `own`, which has the target's shape, with `filler` where the scatter left out the target's old value.
    fn leave_out(&self, own: Tensor, filler: bool) -> Result<Tensor> {
        if self.op.include_self { Ok(own) } else { self.fill(&own, filler) }
    }

    /// A copy of `own` with `filler` in each element to which a value was sent.
    fn fill(&self, own: &Tensor, filler: bool) -> Result<Tensor> {
        self.op.picks.scatter_(&own.copy()?, &self.index, Input::Scalar(filler.into(), own.dtype()), false)
    }

    /// The `reduction` of each group after `map`. `members` are in the shapes of the target and of the values.
    fn total(
        &self,
        reduction: Reduction,
        members: [&Tensor; 2],
        map: impl Fn(&Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let op = Combine { picks: self.op.picks.clone(), reduction, include_self: true };
        apply(op, [&map(members[0])?, &map(members[1])?, &self.index[0]])
    }

    fn pull_extremum(&self, g: &Tensor, target: &Tensor, values: &Tensor, result: &Tensor) -> Result<[Tensor; 2]> {
        let wins = |member: &Tensor, best: &Tensor| member.eq(best)?.logical_or(member.isnan()?);
        let own = self.leave_out(wins(target, result)?, false)?;
        let sent = wins(values, &self.of_each_value(&result.detach())?)?;
        let ties = self.total(Reduction::Sum, [&own, &sent], |wins| wins.to(g.dtype()))?;
        let share = if g.dtype().is_integer() { g.trunc_divide(ties)? } else { g.div(ties)? };
        Ok([only_where(&share, &own)?, only_where(&self.of_each_value(&share)?, &sent)?])
    }

    /// The gradient of each factor is the product of the others in its group. For a zero factor, division cannot give
    /// that product, so it is the product of the nonzero factors times the product of the other zeros.
    fn pull_product(&self, g: &Tensor, target: &Tensor, values: &Tensor) -> Result<[Tensor; 2]> {
        ensure!(dtype::is_inexact(g.dtype()), Autograd, "a scattered product of {} tensors has no gradient", g.dtype());
        let untouched = self.fill(&Tensor::ones(g.shape(), (DType::Bool, g.device()))?, false)?;
        let own = self.leave_out(target.widened()?.masked_fill(&untouched, 1)?, true)?;
        let factors = [&own, &values.widened()?];
        let nonzero = |factor: &Tensor| factor.masked_fill(&factor.eq(0)?, 1);
        let totals = [
            self.total(Reduction::Prod, factors, |factor| Ok(factor.clone()))?,
            self.total(Reduction::Prod, factors, nonzero)?,
            self.total(Reduction::Sum, factors, |factor| factor.eq(0)?.to(DType::I64))?,
            self.total(Reduction::Sum, factors, |factor| only_where(factor, &factor.eq(0)?))?,
        ];
        let few_zeros = totals[2].le(2)?.all(..)?;
        let pull = |factor: &Tensor, align: &dyn Fn(&Tensor) -> Result<Tensor>| {
            let [product, of_nonzeros, zeros, sum_of_zeros] = totals.each_ref().map(align);
            let (zeros, partner) = (zeros?, sum_of_zeros?.sub(factor)?);
            let many = apply(ProductOfZeros { orders: 1 }, [&partner, &few_zeros])?;
            let of_other_zeros = zeros.eq(2)?.where_cond(partner, many)?.masked_fill(&zeros.eq(1)?, 1)?;
            let others =
                factor.eq(0)?.where_cond(of_nonzeros?.mul(of_other_zeros)?, product?.div(nonzero(factor)?)?)?;
            align(g)?.mul(others.conj()?)
        };
        Ok([pull(factors[0], &|total| Ok(total.clone()))?, pull(factors[1], &|total| self.of_each_value(total))?])
    }
}

/// A product of several zeros, whose value and first `orders` derivatives are zero. The next derivative may not be
/// zero, so it is refused unless the second input says that no group has three zeros.
#[derive(Clone)]
struct ProductOfZeros {
    orders: usize,
}

impl Primitive for ProductOfZeros {
    fn kind(&self) -> OpKind {
        OpKind::ProductOfZeros { orders: self.orders }
    }

    fn infer(&self, inputs: &[Spec]) -> Result<Specs> {
        one(inputs[0].clone())
    }

    fn forward(&self, _: &[Array], specs: &[Spec]) -> Result<Outputs> {
        one(crate::families::shape::creation::Factory::make(&Scalar::Int(0), &specs[0])?)
    }

    fn saves(&self, _: &[bool]) -> Saves {
        Saves::INPUTS
    }

    fn backward(&self, context: &Context, _: Cotangents) -> Result<Gradients> {
        if self.orders == 0 {
            let refusal = "a scattered product of three or more zeros has only two derivatives";
            check(&context.input(1)?, ErrorKind::Autograd, refusal)?;
        }
        context.first(apply(Self { orders: self.orders.saturating_sub(1) }, &context.inputs_from(0)?)?)
    }

    fn batch(&self, batch: &Batch) -> Batched {
        batch.leading(self.clone())
    }
}
