use rayon::prelude::*;

use crate::array::Array;
use crate::job::{Job, Result};

const DAMPING: f32 = 0.85;
const PAGES: usize = 1024;

pub fn run(job: &Job) -> Result {
    let (starts, sources) = (job.array::<u32>("starts")?, job.array::<u32>("sources")?);
    let (pages, rounds) = (starts.len() - 1, job.count("rounds")?);
    let (mut ranks, mut per_link) = (Array::zeros(&[pages]), Array::zeros(&[pages]));
    job.time(|| {
        let (links, even) = (count_links(&sources, pages), 1.0 / pages as f32);
        ranks.fill(even);
        for _ in 0..rounds {
            let chunks =
                (ranks.par_chunks(PAGES), links.par_chunks(PAGES), per_link.par_chunks_mut(PAGES));
            let stranded: f32 = chunks
                .into_par_iter()
                .map(|(ranks, links, out)| share_out(ranks, links, out))
                .sum();
            let base = (1.0 - DAMPING + DAMPING * stranded) * even;
            ranks.par_chunks_mut(PAGES).enumerate().for_each(|(chunk, ranks)| {
                collect(&starts[chunk * PAGES..], &sources, &per_link, base, ranks);
            });
        }
    });
    job.write_array("ranks", &ranks)
}

fn count_links(sources: &[u32], pages: usize) -> Vec<u32> {
    let share = sources.len().div_ceil(rayon::current_num_threads()).max(1);
    let tables = sources.par_chunks(share).map(|sources| {
        let mut links = vec![0; pages];
        sources.iter().for_each(|&source| links[source as usize] += 1);
        links
    });
    let merged = tables.reduce_with(|mut a, b| {
        a.iter_mut().zip(b).for_each(|(a, b)| *a += b);
        a
    });
    merged.unwrap_or_else(|| vec![0; pages])
}

/// Divides each rank among its page's links, and gives the rank of the pages that have none.
fn share_out(ranks: &[f32], links: &[u32], per_link: &mut [f32]) -> f32 {
    for ((out, rank), &links) in per_link.iter_mut().zip(ranks).zip(links) {
        *out = rank / links.max(1) as f32;
    }
    ranks.iter().zip(links).map(|(&rank, &links)| rank * f32::from(links == 0)).sum()
}

fn collect(starts: &[u32], sources: &[u32], per_link: &[f32], base: f32, ranks: &mut [f32]) {
    for (rank, ends) in ranks.iter_mut().zip(starts.windows(2)) {
        let sources = &sources[ends[0] as usize..ends[1] as usize];
        let received: f32 = sources.iter().map(|&source| per_link[source as usize]).sum();
        *rank = DAMPING.mul_add(received, base);
    }
}
