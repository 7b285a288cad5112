//! PageRank by power iteration.

use kenaz::prelude::*;

/// The chance that a reader follows a link, and does not jump to any page at all.
const DAMPING: f32 = 0.85;

/// The share of time that a random reader spends on each page. The links to page `p` come from the pages
/// `sources[starts[p]..starts[p + 1]]`. From a page without links the reader jumps.
pub(crate) fn pagerank(starts: Arr1<u32>, sources: Arr1<u32>, rounds: Val<i64>) -> Arr1<f32> {
    let pages = starts.len() - 1;
    let even = pages.cast::<f32>().recip();
    let links = replicate(pages, 0u32).scatter_reduce(sources, sources.map(|_| 1u32), 0, |a, b| a + b);
    for_loop(rounds, replicate(pages, even), |_, ranks| {
        let stranded = ranks.zip(links).map(|(rank, links)| select(links.eq(0), rank, 0.0)).sum();
        let per_link = ranks / links.max(1).cast::<f32>();
        let received = per_link.gather(sources).segments(starts).sum();
        DAMPING * received + (1.0 - DAMPING + DAMPING * stranded) * even
    })
}
