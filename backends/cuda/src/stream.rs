//! Compiling kernels on first use, and queueing them.

pub(crate) mod steps;

use crate::Cuda;
use crate::arguments::{Argument, Words};
use crate::driver::{BLOCK, Driver};
use crate::source::KernelSource;
use rustc_hash::FxHashMap;
use std::fmt::{self, Write};
use steps::Steps;
use wengert_core::{Result, error};

/// A struct in a source file, with its template arguments.
#[derive(Clone, Copy)]
pub(crate) struct Kernel<'a>(pub KernelSource, pub fmt::Arguments<'a>);

/// A [`Kernel`] of one of the files in [`source`](crate::source), with a formatted name.
macro_rules! kernel {
    ($source:ident, $($name:tt)+) => {
        $crate::stream::Kernel($crate::source::$source, format_args!($($name)+))
    };
}

pub(crate) use kernel;

pub(crate) struct Stream {
    driver: Box<dyn Driver>,
    /// The driver's kernel id for each name.
    compiled: FxHashMap<String, usize>,
    /// A buffer for kernel names, reused so that a launch allocates nothing.
    name: String,
    /// Pending optimizer steps, held so that more can share their launch. Any other work launches them first.
    pub steps: Option<Steps>,
}

impl Stream {
    pub(crate) fn new(driver: Box<dyn Driver>) -> Self {
        Self { driver, compiled: FxHashMap::default(), name: String::new(), steps: None }
    }

    /// Launches any pending optimizer steps, and returns the driver.
    pub(crate) fn driver(&mut self) -> Result<&mut dyn Driver> {
        if let Some(steps) = self.steps.take() {
            steps.launch(&mut *self.driver)?;
        }
        Ok(&mut *self.driver)
    }

    /// The free bytes in the driver's pool. A driver that cannot tell has failed, and says so at the next call.
    pub(crate) fn idle_memory(&mut self) -> usize {
        self.driver.idle().unwrap_or(0)
    }

    /// The driver's id for a kernel whose fields take `words` words. Compiles the kernel on first use.
    pub(crate) fn compile(&mut self, Kernel(source, name): Kernel, words: usize) -> Result<usize> {
        self.name.clear();
        self.name.write_fmt(name).expect("a string takes any text");
        if let Some(&number) = self.compiled.get(&self.name) {
            return Ok(number);
        }
        let number = self.driver.compile(&source.program(&self.name, words))?;
        self.compiled.insert(self.name.clone(), number);
        Ok(number)
    }
}

/// The size of a grid.
fn grid(blocks: usize) -> Result<u32> {
    i32::try_from(blocks).map(i32::cast_unsigned).map_err(|_| error!(Memory, "{blocks} blocks are too many for a GPU"))
}

impl Cuda {
    /// Runs `kernel` on at least this many threads.
    pub(crate) fn launch(&self, kernel: Kernel, threads: usize, fields: &[&dyn Argument]) -> Result<()> {
        self.launch_blocks(kernel, threads.div_ceil(BLOCK), fields)
    }

    pub(crate) fn launch_blocks(&self, kernel: Kernel, blocks: usize, fields: &[&dyn Argument]) -> Result<()> {
        // CUDA refuses an empty grid.
        if blocks == 0 {
            return Ok(());
        }
        let (mut words, mut stream) = (Words::new(), self.stream.lock());
        fields.push_to(&mut words);
        let number = stream.compile(kernel, words.len())?;
        stream.driver()?.launch(number, grid(blocks)?, &words)
    }
}
