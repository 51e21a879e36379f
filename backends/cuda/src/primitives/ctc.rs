//! Connectionist temporal classification.

use crate::Cuda;
use crate::stream::kernel;
use wengert_core::backend::neural::Ctc;
use wengert_core::kernel::BadData;
use wengert_core::{Array, Backend, DType, Result};

impl Cuda {
    /// The loss of each sample, or its `derivative`.
    pub(super) fn ctc_forward_backward(&self, ctc: Ctc, inputs: &[Array], derivative: bool) -> Result<Array> {
        let log_probs = self.contiguous(&inputs[0], DType::F64)?;
        let [labels, steps, lengths] = [1, 2, 3].map(|input| self.contiguous(&inputs[input], DType::I64));
        let (labels, steps, lengths) = (labels?, steps?, lengths?);
        let (shape, padded) = (log_probs.shape(), labels.shape().get(1).map_or(-1, |&width| width as i64));
        let table = || self.empty(&[shape[1], 2 * labels.numel() + shape[0]], DType::F64);
        let (arrivals, departures) = (table()?, derivative.then(table).transpose()?);
        let out = self.zeros(if derivative { shape } else { &shape[..1] }, DType::F64)?;
        let alarms = [BadData::InputLength, BadData::TargetLength, BadData::Label, BadData::TotalLength];
        self.launch_blocks(
            kernel!(CTC, "Ctc<{derivative}>"),
            shape[0],
            &[
                &[Some(&out), Some(&arrivals), departures.as_ref()],
                &[&log_probs, &labels, &steps, &lengths],
                &shape,
                &padded,
                &[labels.numel(), ctc.blank],
                &ctc.zero_infinity,
                &alarms.map(|bad| self.faults.alarm(bad)),
            ],
        )?;
        self.cast(&out, inputs[0].dtype())
    }
}
