use std::array::from_fn;

use rayon::prelude::*;

use super::matmul::{BAND, TILE_COLUMNS, multiply_band, pack};
use super::softmax::whole_row;
use crate::array::Array;
use crate::job::{Job, Result};

/// A head's transposed keys and its values, as panels.
type Head = [Array<f32>; 2];

pub fn run(job: &Job) -> Result {
    let (tokens, heads) = (job.array::<f32>("tokens")?, job.count("heads")?);
    let weights = [
        job.array("to_query")?,
        job.array("to_key")?,
        job.array("to_value")?,
        job.array("to_output")?,
    ];
    let (count, features) = (tokens.height(), tokens.width());
    let width = features / heads;
    let mut packed: [_; 4] = from_fn(|_| panels(features, features));
    let mut projected: [_; 3] = from_fn(|_| Array::zeros(tokens.shape()));
    let mut heads: Vec<Head> =
        (0..heads).map(|_| [panels(width, count), panels(count, width)]).collect();
    let mut result = Array::zeros(tokens.shape());
    job.time(|| {
        weights.iter().zip(&mut packed).for_each(|(weights, panels)| pack(weights, panels));
        projected.par_iter_mut().zip(&packed).for_each(|(out, panels)| {
            let bands = out.par_chunks_mut(BAND * features).zip(tokens.par_chunks(BAND * features));
            bands.for_each(|(out, tokens)| multiply_band(tokens, panels, out, features));
        });
        let [queries, keys, values] = &projected;
        heads
            .par_iter_mut()
            .enumerate()
            .for_each(|(number, head)| pack_head(keys, values, number * width, width, head));
        let bands = result.par_chunks_mut(BAND * features).zip(queries.par_chunks(BAND * features));
        bands.with_max_len(1).for_each(|(out, queries)| {
            multiply_band(&attend(queries, &heads, count, width), &packed[3], out, features);
        });
    });
    job.write_array("result", &result)
}

fn panels(rows: usize, columns: usize) -> Array<f32> {
    Array::zeros(&[columns.div_ceil(TILE_COLUMNS), rows * TILE_COLUMNS])
}

/// The keys take the scale of the scores.
fn pack_head(keys: &Array<f32>, values: &Array<f32>, left: usize, width: usize, head: &mut Head) {
    let scale = (width as f32).sqrt().recip();
    for token in 0..keys.height() {
        let panel = head[0].row_mut(token / TILE_COLUMNS).as_chunks_mut::<TILE_COLUMNS>().0;
        for (row, key) in panel.iter_mut().zip(&keys.row(token)[left..]) {
            row[token % TILE_COLUMNS] = key * scale;
        }
        for (panel, piece) in values.row(token)[left..][..width].chunks(TILE_COLUMNS).enumerate() {
            head[1].row_mut(panel)[token * TILE_COLUMNS..][..piece.len()].copy_from_slice(piece);
        }
    }
}

/// Takes a band of queries through each head. Their scores stay in the cache.
fn attend(queries: &[f32], heads: &[Head], count: usize, width: usize) -> Array<f32> {
    let features = heads.len() * width;
    let rows = queries.len() / features;
    let [mut mixed, mut own, mut scores, mut shares] =
        [features, width, count, count].map(|columns| Array::zeros(&[rows, columns]));
    for (number, [keys, values]) in heads.iter().enumerate() {
        for (own, all) in own.chunks_mut(width).zip(queries.chunks(features)) {
            own.copy_from_slice(&all[number * width..][..width]);
        }
        multiply_band(&own, keys, &mut scores, count);
        scores.chunks(count).zip(shares.chunks_mut(count)).for_each(|(x, y)| whole_row(x, y));
        multiply_band(&shares, values, &mut own, width);
        for (own, all) in own.chunks(width).zip(mixed.chunks_mut(features)) {
            all[number * width..][..width].copy_from_slice(own);
        }
    }
    mixed
}
