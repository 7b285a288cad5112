//! Workloads that call the standard library.

use kenaz::ComplexVal;
use kenaz::prelude::*;

/// The Fourier transform of each row.
pub fn fft(re: Arr2<f32>, im: Arr2<f32>) -> (Arr2<f32>, Arr2<f32>) {
    let signals = re.zip_cells(im).map_cells(|(re, im)| ComplexVal::<f32>::new(re, im));
    let spectra = signals.map(|signal| signal.fft());
    (spectra.map_cells(|z| z.re), spectra.map_cells(|z| z.im))
}
