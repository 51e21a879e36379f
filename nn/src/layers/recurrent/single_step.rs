//! Recurrent layers that take one step in each call.

use super::Nonlinearity;
use super::cells::{Cell, Parameters, Run, each, initial};
use crate::internal::*;
use crate::visit::Setting;

impl Parameters {
    /// One step on `x`, which is `[batch, inputs]` or `[inputs]`.
    fn step<const STATES: usize>(
        &self,
        x: &Tensor,
        state: Option<[&Tensor; STATES]>,
        run: impl Fn(&Cell, &Tensor, [Tensor; STATES]) -> Run<STATES>,
    ) -> Result<[Tensor; STATES]> {
        let [inputs, hidden] = [&self.weight_ih, &self.weight_hh].map(|weight| weight.stored.shape()[1]);
        let batch = match x.shape() {
            [batch @ .., size] if batch.len() <= 1 && *size == inputs => batch,
            shape => bail!(Shape, "the input must be [batch, {inputs}] or [{inputs}], not {shape:?}"),
        };
        self.check_dtype(x)?;
        let shape = [batch, &[hidden]].concat();
        let batched = |tensor: &Tensor| if tensor.ndim() == 1 { tensor.unsqueeze(0) } else { Ok(tensor.clone()) };
        let state = each(|which| batched(&initial(x, which, state.map(|state| state[which]), &shape)?))?;
        let (_, state) = run(&self.cell(false)?, &batched(x)?.unsqueeze(0)?, state)?;
        each(|which| if batch.is_empty() { state[which].squeeze(0) } else { state[which].contiguous() })
    }
}

layer_options! {
    /// Options of [`RnnCell::new_with`].
    RnnCellOptions {
        /// Whether the cell has biases; it does by default.
        bias: bool = true;
        /// The function that is applied; [`Nonlinearity::Tanh`] by default.
        nonlinearity: Nonlinearity = Nonlinearity::Tanh;
    }
}

/// One step of an [`Rnn`](crate::Rnn).
///
/// ```
/// # use wengert::prelude::*;
/// assert_eq!(nn::RnnCell::new(3, 8)?.forward(&Tensor::ones([5, 3], DType::F32)?, None)?.shape(), [5, 8]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct RnnCell(Elman);

/// The parameters have no field name, so it implements `Visit` itself.
#[derive(Clone, Debug)]
struct Elman(Parameters, Setting<Nonlinearity>);

impl crate::visit::Visit for Elman {
    fn visit_fields(&self, visitor: &mut crate::visit::Visitor<'_>) {
        self.0.visit_fields(visitor);
        self.1.visit_fields(visitor);
    }

    fn lend<'a>(&'a mut self, lent: &mut crate::visit::Lent<'a>) {
        self.0.lend(lent);
    }
}

impl RnnCell {
    /// A cell whose parameters are drawn uniformly from `±1 / √hidden`.
    pub fn new(inputs: usize, hidden: usize) -> Result<Self> {
        Self::new_with(inputs, hidden, RnnCellOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(inputs: usize, hidden: usize, options: RnnCellOptions) -> Result<Self> {
        let parameters = named("RnnCell", || Parameters::draw(options.maker()?, [inputs, hidden, 1, 0], options.bias))?;
        Ok(Self(Elman(parameters, Setting(options.nonlinearity))))
    }

    /// As [`GruCell::forward`].
    #[track_caller]
    pub fn forward(&self, x: &Tensor, hidden: Option<&Tensor>) -> Result<Tensor> {
        let Self(Elman(parameters, Setting(nonlinearity))) = self;
        let step =
            || parameters.step(x, hidden.map(|hidden| [hidden]), |cell, x, state| cell.rnn(x, state, *nonlinearity));
        observed(self, running("RnnCell", step).map(|[hidden]| hidden))
    }
}

layer_options! {
    /// Options of [`GruCell::new_with`] and [`LstmCell::new_with`].
    CellOptions {
        /// Whether the cell has biases; it does by default.
        bias: bool = true;
    }
}

/// Options of [`GruCell::new_with`].
pub type GruCellOptions = CellOptions;

/// Options of [`LstmCell::new_with`].
pub type LstmCellOptions = CellOptions;

/// One step of a [`Gru`](crate::Gru).
///
/// ```
/// # use wengert::prelude::*;
/// let (cell, x) = (nn::GruCell::new(3, 8)?, Tensor::ones([5, 3], DType::F32)?);
/// let hidden = cell.forward(&x, None)?;
/// assert_eq!(cell.forward(&x, Some(&hidden))?.shape(), [5, 8]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct GruCell(Parameters);

impl GruCell {
    /// A cell whose parameters are drawn uniformly from `±1 / √hidden`.
    pub fn new(inputs: usize, hidden: usize) -> Result<Self> {
        Self::new_with(inputs, hidden, CellOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(inputs: usize, hidden: usize, options: GruCellOptions) -> Result<Self> {
        named("GruCell", || Parameters::draw(options.maker()?, [inputs, hidden, 3, 0], options.bias).map(Self))
    }

    /// The next hidden state, `[batch, hidden]`, from `x` of shape `[batch, inputs]` and the last state or zeros. The
    /// batch may be left out.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, hidden: Option<&Tensor>) -> Result<Tensor> {
        observed(
            self,
            running("GruCell", || self.0.step(x, hidden.map(|hidden| [hidden]), Cell::gru)).map(|[hidden]| hidden),
        )
    }
}

/// One step of an [`Lstm`](crate::Lstm).
///
/// ```
/// # use wengert::prelude::*;
/// let (cell, x) = (nn::LstmCell::new(3, 8)?, Tensor::ones([5, 3], DType::F32)?);
/// let state = cell.forward(&x, None)?;
/// let (hidden, _cell) = cell.forward(&x, Some(&state))?;
/// assert_eq!(hidden.shape(), [5, 8]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct LstmCell(Parameters);

impl LstmCell {
    /// A cell whose parameters are drawn uniformly from `±1 / √hidden`.
    pub fn new(inputs: usize, hidden: usize) -> Result<Self> {
        Self::new_with(inputs, hidden, CellOptions::new())
    }

    /// [`new`](Self::new) with options.
    pub fn new_with(inputs: usize, hidden: usize, options: LstmCellOptions) -> Result<Self> {
        named("LstmCell", || Parameters::draw(options.maker()?, [inputs, hidden, 4, 0], options.bias).map(Self))
    }

    /// As [`GruCell::forward`], but the state is a pair: the hidden state and the cell state.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, state: Option<&(Tensor, Tensor)>) -> Result<(Tensor, Tensor)> {
        let state = state.map(|(hidden, cell)| [hidden, cell]);
        let [hidden, cell] = running("LstmCell", || self.0.step(x, state, Cell::lstm))?;
        Ok((observed(self, Ok(hidden))?, cell))
    }
}
