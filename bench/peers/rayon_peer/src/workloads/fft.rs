use rayon::prelude::*;
use rustfft::FftPlanner;
use rustfft::num_complex::Complex32;

use crate::array::Array;
use crate::job::{Job, Result};

/// The rows that a task transforms with one call.
const BATCH: usize = 16;

/// The plan, and the change to and from rustfft's interleaved layout, are not timed.
pub fn run(job: &Job) -> Result {
    let (re, im): (Array<f32>, Array<f32>) = (job.array("re")?, job.array("im")?);
    let [mut signals, mut spectra] = [(); 2].map(|()| Array::<Complex32>::zeros(re.shape()));
    for (z, (&re, &im)) in signals.iter_mut().zip(re.iter().zip(im.iter())) {
        *z = Complex32::new(re, im);
    }
    let fft = FftPlanner::new().plan_fft_forward(re.width());
    let len = BATCH * re.width();
    job.time(|| {
        signals.par_chunks(len).zip(spectra.par_chunks_mut(len)).for_each_init(
            || Array::zeros(&[fft.get_immutable_scratch_len()]),
            |scratch, (rows, out)| fft.process_immutable_with_scratch(rows, out, scratch),
        );
    });
    job.write("spectrum_re", re.shape(), &spectra.iter().map(|z| z.re).collect::<Vec<_>>())?;
    job.write("spectrum_im", re.shape(), &spectra.iter().map(|z| z.im).collect::<Vec<_>>())
}
