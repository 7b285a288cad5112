//! Grows a web in which popular pages attract more links, and prints its highest ranks.

mod program;

use anyhow::Result;
use fastrand::Rng;

const PAGES: usize = 200_000;
const ROUNDS: i64 = 30;

fn main() -> Result<()> {
    let links = web();
    let starts: Vec<_> =
        (0..=PAGES as u32).map(|page| links.partition_point(|link| link.0 < page) as u32).collect();
    let sources: Vec<_> = links.iter().map(|link| link.1).collect();
    let ranks = kenaz::compile(program::pagerank)?.call(&starts, &sources, ROUNDS)?;

    let mut pages: Vec<_> = (0..PAGES).collect();
    pages.sort_by(|&a, &b| ranks[b].total_cmp(&ranks[a]));
    println!("{PAGES} pages and {} links\n\n  page  links to it     rank", links.len());
    for &page in &pages[..10] {
        println!("{page:6} {:12} {:7.3}%", starts[page + 1] - starts[page], 100.0 * ranks[page]);
    }
    Ok(())
}

/// Sorted pairs of a target and a source. Half of the links copy the target of an earlier one.
fn web() -> Vec<(u32, u32)> {
    let (mut rng, mut links) = (Rng::with_seed(1), vec![(0, 1)]);
    for source in 0..PAGES as u32 {
        for _ in 0..rng.u32(..16) {
            let target = if rng.bool() { links[rng.usize(..links.len())].0 } else { rng.u32(..PAGES as u32) };
            links.push((target, source));
        }
    }
    links.sort_unstable();
    links
}
