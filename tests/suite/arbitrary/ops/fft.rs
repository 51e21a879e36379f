use super::*;

fn fft_norm(a: &ArgSampler) -> FftNorm {
    a.one_of([FftNorm::Backward, FftNorm::Forward, FftNorm::Ortho])
}

fn fft(a: &ArgSampler) -> FftOptions {
    a.maybe(FftOptions::new().dim(a.dim()).norm(fft_norm(a)), |o| o.n(a.size(1..=6)))
}

fn fftn(a: &ArgSampler) -> FftnOptions {
    let options = a.maybe(FftnOptions::new().norm(fft_norm(a)), |o| o.shape(a.ints(2, 1..=5)));
    a.maybe(options, |o| o.dims(a.dims_of(2)))
}

macro_rules! framing {
    ($a:ident, $options:ident) => {{
        let options = $a.maybe($options::new().center($a.flag()).normalized($a.flag()), |o| o.hop_length($a.size(1..=3)));
        $a.maybe($a.maybe(options, |o| o.window($a.fractions(&[3]))), |o| o.onesided($a.flag()))
    }};
}

fn istft(a: &ArgSampler) -> IstftOptions {
    a.maybe(framing!(a, IstftOptions).return_complex(a.chance(0.2)), |o| o.length(a.size(0..=12)))
}

pub fn calls() -> Vec<Call> {
    calls! { a =>
        fft_with | ifft_with | rfft_with | irfft_with | hfft_with | ihfft_with (&a.any(), fft(a));
        fft2_with | ifft2_with | rfft2_with | irfft2_with (&a.of(&[2, 3, 4]), fftn(a));
        fftn_with | ifftn_with | rfftn_with | irfftn_with (&a.any(), fftn(a));
        stft_with(&a.of(&[2, 9]), a.size(1..=6), framing!(a, StftOptions));
        istft_with(&a.tensor(&[2, 3, 5], Some(DType::ComplexF64), &[1.0, -2.0]), a.size(3..=5), istft(a));
        fftshift | ifftshift (&a.any(), a.dims());
    }
}
