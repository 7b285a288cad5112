//! Hides a few damaged pieces of a gene among many random reads, and finds them by their scores.

mod program;

use anyhow::Result;
use fastrand::Rng;
use ndarray::{Array2, aview1};

const READS: usize = 20_000;
const READ_LETTERS: usize = 60;
const GENE_LETTERS: usize = 400;
const HIDDEN: [usize; 4] = [17, 4242, 9000, 19_999];

fn main() -> Result<()> {
    let mut rng = Rng::with_seed(1);
    let gene: Vec<_> = (0..GENE_LETTERS).map(|_| letter(&mut rng)).collect();
    let mut reads = Array2::from_shape_simple_fn((READS, READ_LETTERS), || letter(&mut rng));
    for read in HIDDEN {
        reads.row_mut(read).assign(&aview1(&damaged_piece(&gene, &mut rng)));
    }
    let scores = kenaz::compile(program::align)?.call(&reads, &gene)?;

    let mut order: Vec<_> = (0..READS).collect();
    order.sort_by_key(|&read| -scores[read]);
    println!(" read  score");
    for &read in &order[..2 * HIDDEN.len()] {
        let letters: String = reads.row(read).iter().copied().map(char::from).collect();
        let note = if HIDDEN.contains(&read) { "  from the gene" } else { "" };
        println!("{read:5} {:6}  {letters}{note}", scores[read]);
    }
    Ok(())
}

fn letter(rng: &mut Rng) -> u8 {
    b"ACGT"[rng.usize(..4)]
}

/// Three letters are lost, and four are drawn again.
fn damaged_piece(gene: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut piece = gene[rng.usize(..GENE_LETTERS - READ_LETTERS - 3)..][..READ_LETTERS + 3].to_vec();
    let lost = rng.usize(..READ_LETTERS);
    piece.drain(lost..lost + 3);
    for _ in 0..4 {
        piece[rng.usize(..READ_LETTERS)] = letter(rng);
    }
    piece
}
