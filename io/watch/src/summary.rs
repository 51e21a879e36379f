//! The writer of TensorBoard's logs.

use crate::events::{Event, Histogram, Image, Summary, Value};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use wengert_core::{Error, Result, error};
use wengert_ops::Tensor;

/// Logs scalars, histograms and images for TensorBoard. `tensorboard --logdir runs` shows each folder in `runs` as a
/// run.
///
/// Nothing is buffered: each value is in the file when its call returns. So TensorBoard shows a run live, and a killed
/// process loses nothing.
///
/// ```no_run
/// let mut writer = wengert::watch::SummaryWriter::new("runs/baseline")?;
/// for (step, loss) in [2.3, 1.1, 0.7].into_iter().enumerate() {
///     writer.add_scalar("loss/train", loss, step)?;
/// }
/// # Ok::<(), wengert::Error>(())
/// ```
#[derive(Debug)]
pub struct SummaryWriter {
    file: File,
    path: PathBuf,
    /// Where the last whole record ends.
    len: u64,
}

impl SummaryWriter {
    /// Starts a new event file in `folder`, which is made if need be. Earlier files stay, so a resumed run continues
    /// its curves.
    pub fn new(folder: impl AsRef<Path>) -> Result<Self> {
        static WRITERS: AtomicUsize = AtomicUsize::new(0);
        let (folder, now) = (folder.as_ref(), now());
        // TensorBoard reads the files of a run in the order of their names.
        let time = format!("{:010}.{:09}", now.as_secs(), now.subsec_nanos());
        let name =
            format!("events.out.tfevents.{time}.{}.{}", std::process::id(), WRITERS.fetch_add(1, Ordering::Relaxed));
        let path = folder.join(name);
        let start = || {
            fs::create_dir_all(folder)?;
            let mut writer = Self { file: File::options().append(true).create_new(true).open(&path)?, path, len: 0 };
            writer.write(Event { file_version: Some("brain.Event:2".into()), ..Event::default() })?;
            Ok(writer)
        };
        start().map_err(|cause| failure("SummaryWriter", folder, cause))
    }

    /// Adds a point to the curve `tag`, which may be any text. TensorBoard groups tags by what comes before a `/`, and
    /// keeps values as `f32`.
    pub fn add_scalar(&mut self, tag: &str, value: f64, step: usize) -> Result<()> {
        self.add("add_scalar", tag, step, Ok(Value { simple_value: Some(value as f32), ..Value::default() }))
    }

    /// Adds the distribution of the finite elements of `values`, such as a weight or its gradient, in 64 equal buckets.
    pub fn add_histogram(&mut self, tag: &str, values: impl AsRef<Tensor>, step: usize) -> Result<()> {
        let value = Histogram::of(values.as_ref()).map(|it| Value { histogram: Some(it), ..Value::default() });
        self.add("add_histogram", tag, step, value)
    }

    /// Adds an image of shape `[height, width]` or `[channels, height, width]`, or a batch of them as a grid 8 wide.
    ///
    /// The channels are grey, RGB or RGBA. The pixels are `u8`, or floats that are clamped to the range from 0 to 1.
    #[doc(alias = "add_images", alias = "make_grid")]
    pub fn add_image(&mut self, tag: &str, image: impl AsRef<Tensor>, step: usize) -> Result<()> {
        self.add(
            "add_image",
            tag,
            step,
            Image::of(image.as_ref()).map(|it| Value { image: Some(it), ..Value::default() }),
        )
    }

    fn add(&mut self, op: &'static str, tag: &str, step: usize, value: Result<Value>) -> Result<()> {
        let refusal = |problem| error!(Value, "{problem}").in_op(op);
        if tag.is_empty() {
            return Err(refusal("the tag is empty; name the curve, as in \"loss/train\"".to_owned()));
        }
        let step = step.try_into().map_err(|_| refusal(format!("the step {step} does not fit i64")))?;
        let values = vec![Value { tag: tag.to_owned(), ..value.map_err(|error| error.in_op(op))? }];
        let event = Event { step, summary: Some(Summary { values }), ..Event::default() };
        self.write(event).map_err(|cause| failure(op, &self.path, cause))
    }

    fn write(&mut self, event: Event) -> io::Result<()> {
        let record = Event { wall_time: now().as_secs_f64(), ..event }.to_record();
        // Truncate on failure: half a record, left by a full disk, would hide all later records.
        self.file.write_all(&record).inspect_err(|_| _ = self.file.set_len(self.len))?;
        self.len += record.len() as u64;
        Ok(())
    }
}

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

fn failure(op: &'static str, path: &Path, cause: io::Error) -> Error {
    error!(Io, "{}: {cause}", path.display()).in_op(op)
}
