//! Workloads with a fold inside a map, whose inputs many points share.

use kenaz::prelude::*;

/// A matrix product.
pub fn matmul(a: Arr2<f32>, b: Arr2<f32>) -> Arr2<f32> {
    a.map(|row| b.t().map(|column| (row * column).sum()))
}

/// The acceleration of each body by all the others.
pub fn nbody(
    x: Arr1<f32>,
    y: Arr1<f32>,
    z: Arr1<f32>,
    mass: Arr1<f32>,
    softening: Val<f32>,
) -> (Arr1<f32>, Arr1<f32>, Arr1<f32>) {
    let positions = x.zip3(y, z);
    let accelerations = positions.map(|own| {
        let pulls = positions.zip(mass).map(|(other, mass)| {
            let (dx, dy, dz) = (other.0 - own.0, other.1 - own.1, other.2 - own.2);
            let square = softening + dx * dx + dy * dy + dz * dz;
            let pull = mass / (square * square.sqrt());
            (dx * pull, dy * pull, dz * pull)
        });
        let (x, y, z) = pulls.unzip3();
        (x.sum(), y.sum(), z.sum())
    });
    accelerations.unzip3()
}

/// One step of Lloyd's algorithm: each point's nearest centroid, and the mean of each centroid's points.
pub fn kmeans(points: Arr2<f32>, centroids: Arr2<f32>) -> (Arr1<i32>, Arr2<f32>) {
    let assignment = points.map(|point| {
        let distances = centroids.map(|centroid| (point - centroid).map(|gap| gap * gap).sum());
        distances.argmin().cast::<i32>()
    });
    let (clusters, dims) = centroids.dim();
    let none = (0, replicate(dims, 0.0));
    let totals = replicate(clusters, none).scatter_reduce(
        assignment,
        points.map(|point| (val(1), point)),
        none,
        |(count_l, sum_l), (count_r, sum_r)| (count_l + count_r, sum_l + sum_r),
    );
    let updated = totals
        .zip(centroids)
        .map(|((count, sum), old)| cond(count.gt(0), || sum / count.cast::<f32>(), || old));
    (assignment, updated)
}
