//! Data-dependent errors. A kernel records the first, and the next read of a value reports it.

use crate::driver::Driver;
use parking_lot::Mutex;
use wengert_core::kernel::BadData;
use wengert_core::{Error, Result, error};

/// The kernels' `Fault`: a cause, a value and a limit. Cause 0 is no error; the [`BadData`] kinds follow from 1, and
/// then the messages.
type Record = [u64; 3];

const CLEAR: &[u8] = &[0; size_of::<Record>()];

pub(crate) struct Faults {
    /// The address of the [`Record`] on the GPU.
    pub address: u64,
    messages: Mutex<Vec<&'static str>>,
}

impl Faults {
    pub(crate) fn new(driver: &mut dyn Driver) -> Result<Self> {
        crate::permanent_zeros(driver, CLEAR.len()).map(|address| Self { address, messages: Mutex::default() })
    }

    /// The kernels' `Alarm`.
    pub(crate) fn alarm(&self, bad: BadData) -> [u64; 2] {
        [self.address, 1 + bad as u64]
    }

    /// An `Alarm` that reports `message`.
    pub(crate) fn alarm_saying(&self, message: &'static str) -> [u64; 2] {
        let mut messages = self.messages.lock();
        let place = messages.iter().position(|&known| known == message).unwrap_or_else(|| {
            messages.push(message);
            messages.len() - 1
        });
        [self.address, (1 + BadData::ALL.len() + place) as u64]
    }

    /// Waits for the GPU, and takes its error if it has one.
    pub(crate) fn report(&self, driver: &mut dyn Driver) -> Result<()> {
        let mut record = Record::default();
        driver.download(self.address, bytemuck::bytes_of_mut(&mut record))?;
        let [cause, value, limit] = record;
        let Some(place) = (cause as usize).checked_sub(1) else { return Ok(()) };
        driver.upload(CLEAR, self.address)?;
        let error = match BadData::ALL.get(place) {
            Some(bad) => bad.error(value.cast_signed(), limit.cast_signed()),
            None => error!(Value, "{}", self.messages.lock()[place - BadData::ALL.len()]),
        };
        Err(Error::new(error.kind(), format!("an earlier op on the GPU failed: {error}; the CPU would name the op")))
    }
}
