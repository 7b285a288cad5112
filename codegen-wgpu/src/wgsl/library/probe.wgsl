@group(0) @binding(0) var<storage, read_write> words: array<u32, 4>;

@compute @workgroup_size(1)
fn main() {
    // No compiler has a closed form for this loop.
    let steps = words[0];
    var state = words[1];
    for (var k = 0u; k < steps; k++) {
        state = (state ^ (state >> 7u)) * 5u + k;
    }
    words[1] = state;

    // The rounding error of a square, which is zero unless the operation is fused.
    let factor = bitcast<f32>(words[2]);
    words[2] = bitcast<u32>(fma(factor, factor, bitcast<f32>(words[3])));
}
