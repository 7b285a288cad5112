//! A transformer's layer of multi-head self-attention.

use kenaz::prelude::*;

/// Each row of `tokens` becomes a mix of the rows that it attends to. The weights are square matrices, which
/// make the queries, the keys, the values and the output. `heads` must divide their size.
pub(crate) fn attention(tokens: Arr2<f32>, weights: [Arr2<f32>; 4], heads: Val<i64>) -> Arr2<f32> {
    let [to_query, to_key, to_value, to_output] = weights;
    let (count, features) = tokens.dim();
    let width = features / heads;
    let by_head = |weights| tokens.matmul(weights).reshape([count, heads, width]).permute([1, 0, 2]);
    let mixed = by_head(to_query).zip3(by_head(to_key), by_head(to_value)).map(|(queries, keys, values)| {
        let scores = queries.matmul(keys.t()) * width.cast::<f32>().sqrt().recip();
        scores.map(|row| row.softmax()).matmul(values)
    });
    mixed.permute([1, 0, 2]).reshape([count, features]).matmul(to_output)
}
