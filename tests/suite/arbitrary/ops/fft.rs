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

pub fn calls() -> Vec<Call> {
    calls! { a =>
        fft_with | ifft_with | rfft_with | irfft_with (&a.any(), fft(a));
        fft2_with | ifft2_with | rfft2_with | irfft2_with (&a.of(&[2, 3, 4]), fftn(a));
        fftn_with | ifftn_with | rfftn_with | irfftn_with (&a.any(), fftn(a));
        fftshift | ifftshift (&a.any(), a.dims());
    }
}
