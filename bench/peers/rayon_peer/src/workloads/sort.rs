use rayon::prelude::*;

use crate::array::Array;
use crate::job::{Job, Result};

const CHUNK: usize = 1 << 16;

pub fn run(job: &Job) -> Result {
    let keys = job.array::<u32>("keys")?;
    let mut sorted = Array::zeros(keys.shape());
    job.time(|| {
        let chunks = sorted.par_chunks_mut(CHUNK).zip(keys.par_chunks(CHUNK));
        chunks.for_each(|(to, from)| to.copy_from_slice(from));
        sorted.par_sort_unstable();
    });
    job.write_array("sorted", &sorted)
}
