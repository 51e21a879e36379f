//! The short-time Fourier transform and its inverse.

use super::{FftNorm, FftOptions};
use crate::internal::*;
use crate::options::{PadMode, PadOptions};

options! {
    /// Options of [`Tensor::stft_with`].
    StftOptions {
        /// The distance between the starts of frames; by default a quarter of `n_fft`.
        hop_length: Option<usize> = None, from |hop_length: usize| Some(hop_length);
        /// Multiplies each frame; by default all ones. If it is shorter than `n_fft`, zeros pad both of its ends.
        #[doc(alias = "win_length")]
        window: Option<Tensor> = None, from |window: impl OptionalTensor| window.handle();
        /// Whether the signal is padded by half of `n_fft` at both ends, which centres each frame on its time. On by
        /// default.
        center: bool = true;
        /// Whether each spectrum is divided by the root of `n_fft`. Off by default.
        normalized: bool = false;
        /// How `center` pads; [`PadMode::Reflect`] by default.
        pad_mode: PadMode = PadMode::Reflect;
        /// Whether only the first `n_fft / 2 + 1` frequencies are kept, as by default for a real signal and window.
        onesided: Option<bool> = None, from |onesided: bool| Some(onesided);
    }
}

options! {
    /// Options of [`Tensor::istft_with`]. Give it those that made the spectra.
    IstftOptions {
        /// The distance between the starts of frames; by default a quarter of `n_fft`.
        hop_length: Option<usize> = None, from |hop_length: usize| Some(hop_length);
        /// Multiplies each frame; by default all ones. If it is shorter than `n_fft`, zeros pad both of its ends.
        #[doc(alias = "win_length")]
        window: Option<Tensor> = None, from |window: impl OptionalTensor| window.handle();
        /// Whether the signal is padded by half of `n_fft` at both ends, which centres each frame on its time. On by
        /// default.
        center: bool = true;
        /// Whether each spectrum is divided by the root of `n_fft`. Off by default.
        normalized: bool = false;
        /// Whether the spectra have only their first `n_fft / 2 + 1` frequencies. By default their size tells.
        onesided: Option<bool> = None, from |onesided: bool| Some(onesided);
        /// The length of the signal, which is cut or padded with zeros to suit.
        length: Option<usize> = None, from |length: usize| Some(length);
        /// Whether the signal is complex, which needs two-sided spectra. Off by default.
        return_complex: bool = false;
    }
}

/// How a signal is cut into frames, and how each is transformed.
struct Framing {
    hop: usize,
    /// `n_fft` weights.
    window: Option<Tensor>,
    transform: FftOptions,
}

impl Framing {
    fn new(n_fft: usize, hop: Option<usize>, window: Option<Tensor>, normalized: bool) -> Result<Self> {
        let hop = hop.unwrap_or(n_fft / 4);
        ensure!(n_fft > 0 && hop > 0, Value, "n_fft ({n_fft}) and the hop length ({hop}) must be positive");
        let centred = |window: Tensor| match *window.shape() {
            [len] if 0 < len && len <= n_fft => window.pad([(n_fft - len) / 2, (n_fft - len).div_ceil(2)]),
            _ => bail!(Shape, "the window must be a vector of 1 to {n_fft} weights, not of shape {:?}", window.shape()),
        };
        let transform = FftOptions::new().n(n_fft).norm(if normalized { FftNorm::Ortho } else { FftNorm::Backward });
        Ok(Self { hop, window: window.map(centred).transpose()?, transform })
    }

    fn windowed(&self, frames: Tensor) -> Result<Tensor> {
        self.window.as_ref().map_or(Ok(frames.clone()), |window| frames.mul(window))
    }

    /// The sum of `[…, frames, n_fft]`, with each frame at its time.
    fn overlap_add(&self, frames: &Tensor) -> Result<Tensor> {
        let (&[ref batch @ .., count, n_fft], hop) = (frames.shape(), self.hop) else {
            unreachable!("there are frames")
        };
        // The signal is a matrix with one hop in each row, and each frame adds to a few rows in turn.
        let parts = frames.split(hop, -1)?;
        let rows = Tensor::zeros([batch, &[count + parts.len() - 1, hop]].concat(), frames)?;
        for (first, part) in parts.iter().enumerate() {
            rows.narrow(-2, first, count)?.narrow(-1, 0, part.size(-1)?)?.add_(part)?;
        }
        rows.flatten(-2..)?.narrow(-1, 0, n_fft + hop * (count - 1))
    }
}

impl Tensor {
    /// The spectra of overlapping frames of `n_fft` samples: `[batch, time]` gives the complex
    /// `[batch, frequencies, frames]`. The batch may be left out.
    ///
    /// Without a [`window`](StftOptions::window), such as [`hann_window`](Self::hann_window), frequencies leak far.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// let options = StftOptions::new().hop_length(160).window(Tensor::hann_window(400, DType::F32)?);
    /// assert_eq!(Tensor::randn([16_000], DType::F32)?.stft_with(400, options)?.shape(), [201, 101]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "spectrogram")]
    #[track_caller]
    pub fn stft(&self, n_fft: usize) -> Result<Self> {
        call("stft", || self.stft_with(n_fft, StftOptions::new()))
    }

    /// [`stft`](Self::stft) with options.
    #[track_caller]
    pub fn stft_with(&self, n_fft: usize, options: StftOptions) -> Result<Self> {
        call("stft_with", || {
            check_inexact("the signal", self.dtype())?;
            ensure!(
                matches!(self.ndim(), 1 | 2),
                Shape,
                "the signal must be [time] or [batch, time], not {:?}",
                self.shape()
            );
            let framing = Framing::new(n_fft, options.hop_length, options.window, options.normalized)?;
            let mut signal = self.widened()?;
            if options.center {
                let mode = PadOptions::new().mode(options.pad_mode);
                signal = signal.unsqueeze(0)?.pad_with([n_fft / 2; 2], mode)?.squeeze(0)?;
            }
            let len = signal.size(-1)?;
            ensure!(n_fft <= len, Shape, "a frame of {n_fft} samples does not fit in a signal of {len}");
            let frames = framing.windowed(signal.unfold(-1, n_fft, framing.hop)?)?;
            let onesided = options.onesided.unwrap_or(!frames.dtype().is_complex());
            (if onesided { frames.rfft_with(framing.transform) } else { frames.fft_with(framing.transform) })?.mt()
        })
    }

    /// The inverse of [`stft`](Self::stft). A window whose overlapping copies leave a gap is refused.
    ///
    /// ```
    /// # use wengert::{approx::assert_abs_diff_eq, prelude::*};
    /// let signal = Tensor::randn([64], DType::F64)?;
    /// assert_abs_diff_eq!(signal.stft(16)?.istft(16)?, signal, epsilon = 1e-12);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn istft(&self, n_fft: usize) -> Result<Self> {
        call("istft", || self.istft_with(n_fft, IstftOptions::new()))
    }

    /// [`istft`](Self::istft) with options.
    #[track_caller]
    pub fn istft_with(&self, n_fft: usize, options: IstftOptions) -> Result<Self> {
        call("istft_with", || {
            ensure!(self.dtype().is_complex(), DType, "the spectra must be complex, not {}", self.dtype());
            let (&[frequencies, count @ (1..)] | &[_, frequencies, count @ (1..)]) = self.shape() else {
                bail!(
                    Shape,
                    "the spectra must be [frequencies, frames], after a batch dim or none, not {:?}",
                    self.shape()
                )
            };
            let framing = Framing::new(n_fft, options.hop_length, options.window, options.normalized)?;
            ensure!(framing.hop <= n_fft, Value, "a hop of {} leaves gaps between frames of {n_fft}", framing.hop);
            let onesided = options.onesided.unwrap_or(frequencies != n_fft);
            let expected = if onesided { n_fft / 2 + 1 } else { n_fft };
            ensure!(
                frequencies == expected,
                Shape,
                "an n_fft of {n_fft} gives {expected} frequencies, not {frequencies}"
            );
            let frames = match options.return_complex {
                true if onesided => bail!(Value, "a complex signal needs two-sided spectra"),
                true => self.mt()?.ifft_with(framing.transform.clone())?,
                false => self.mt()?.irfft_with(framing.transform.clone())?,
            };
            let ones = Self::ones(n_fft, (dtype::real(self.dtype()), self.device()))?;
            let weights = framing.windowed(framing.windowed(ones)?)?.expand([count, n_fft])?;
            let (signal, coverage) = (framing.overlap_add(&framing.windowed(frames)?)?, framing.overlap_add(&weights)?);
            let margin = if options.center { n_fft / 2 } else { 0 };
            let available = coverage.numel() - margin;
            let length = options.length.unwrap_or(available - margin);
            let [signal, coverage] = [signal, coverage].map(|x| x.narrow(-1, margin, length.min(available)));
            let coverage = coverage?;
            check(
                &coverage.abs()?.gt(1e-11)?,
                ErrorKind::Value,
                "the overlapping windows leave a gap; use a shorter hop, or `center`",
            )?;
            signal?.div(coverage)?.pad([0, length.saturating_sub(available)])
        })
    }
}
