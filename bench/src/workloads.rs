//! Which inputs each program takes, and which outputs it gives.

use anyhow::Result;
use kenaz::Arr1;
use kenaz_bench::programs::{dense, library, pointwise, rows, stencils, streams};
use ndarray::{Array1, Array2};

use crate::job::Job;

pub(crate) fn find(name: &str) -> Option<fn(&Job) -> Result<()>> {
    Some(match name {
        "dot_chain" => dot_chain,
        "black_scholes" => black_scholes,
        "mandelbrot" => mandelbrot,
        "blur" => blur,
        "harris" => harris,
        "hotspot" => hotspot,
        "life" => life,
        "matmul" => matmul,
        "nbody" => nbody,
        "kmeans" => kmeans,
        "transpose" => transpose,
        "softmax_wide" | "softmax_narrow" | "softmax_tall" => softmax,
        "scan" => scan,
        "filter" => filter,
        "mss" => mss,
        "histogram" => histogram,
        "spmv" => spmv,
        "sort" => sort,
        "fft" => fft,
        _ => return crate::examples::find(name),
    })
}

fn dot_chain(job: &Job) -> Result<()> {
    let (a, x, y): (f32, Array1<f32>, Array1<f32>) = (job.scalar("a")?, job.array("x")?, job.array("y")?);
    job.save_scalar("total", job.time(pointwise::dot_chain, |f| f.call(a, &x, &y))?)
}

fn black_scholes(job: &Job) -> Result<()> {
    let [spot, strike, years]: [Array1<f32>; 3] =
        [job.array("spot")?, job.array("strike")?, job.array("years")?];
    let (rate, volatility): (f32, f32) = (job.scalar("rate")?, job.scalar("volatility")?);
    let (call, put) =
        job.time(pointwise::black_scholes, |f| f.call(&spot, &strike, &years, rate, volatility))?;
    job.save("call", &call)?;
    job.save("put", &put)
}

fn mandelbrot(job: &Job) -> Result<()> {
    let (re, im, limit): (Array1<f32>, Array1<f32>, i32) =
        (job.array("re")?, job.array("im")?, job.scalar("limit")?);
    job.save("counts", &job.time(pointwise::mandelbrot, |f| f.call(&re, &im, limit))?)
}

fn blur(job: &Job) -> Result<()> {
    let image: Array2<f32> = job.array("image")?;
    job.save("blurred", &job.time(stencils::blur, |f| f.call(&image))?)
}

fn harris(job: &Job) -> Result<()> {
    let (image, k): (Array2<f32>, f32) = (job.array("image")?, job.scalar("k")?);
    job.save("response", &job.time(stencils::harris, |f| f.call(&image, k))?)
}

fn hotspot(job: &Job) -> Result<()> {
    let [temp, power]: [Array2<f32>; 2] = [job.array("temp")?, job.array("power")?];
    let [cx, cy, cz]: [f32; 3] = [job.scalar("cx")?, job.scalar("cy")?, job.scalar("cz")?];
    let (ambient, steps): (f32, i32) = (job.scalar("ambient")?, job.scalar("steps")?);
    job.save("result", &job.time(stencils::hotspot, |f| f.call(&temp, &power, cx, cy, cz, ambient, steps))?)
}

fn life(job: &Job) -> Result<()> {
    let (cells, steps): (Array2<u8>, i32) = (job.array("cells")?, job.scalar("steps")?);
    job.save("result", &job.time(stencils::life, |f| f.call(&cells, steps))?)
}

fn matmul(job: &Job) -> Result<()> {
    let [a, b]: [Array2<f32>; 2] = [job.array("a")?, job.array("b")?];
    job.save("c", &job.time(dense::matmul, |f| f.call(&a, &b))?)
}

fn nbody(job: &Job) -> Result<()> {
    let [x, y, z]: [Array1<f32>; 3] = [job.array("x")?, job.array("y")?, job.array("z")?];
    let (mass, softening): (Array1<f32>, f32) = (job.array("mass")?, job.scalar("softening")?);
    let (ax, ay, az) = job.time(dense::nbody, |f| f.call(&x, &y, &z, &mass, softening))?;
    job.save("ax", &ax)?;
    job.save("ay", &ay)?;
    job.save("az", &az)
}

fn kmeans(job: &Job) -> Result<()> {
    let [points, centroids]: [Array2<f32>; 2] = [job.array("points")?, job.array("centroids")?];
    let (assignment, updated) = job.time(dense::kmeans, |f| f.call(&points, &centroids))?;
    job.save("assignment", &assignment)?;
    job.save("updated", &updated)
}

fn transpose(job: &Job) -> Result<()> {
    let x: Array2<f32> = job.array("x")?;
    job.save("y", &job.time(streams::transpose, |f| f.call(&x))?)
}

fn softmax(job: &Job) -> Result<()> {
    let x: Array2<f32> = job.array("x")?;
    job.save("y", &job.time(rows::softmax, |f| f.call(&x))?)
}

fn scan(job: &Job) -> Result<()> {
    let x: Array1<i32> = job.array("x")?;
    job.save("sums", &job.time(streams::scan, |f| f.call(&x))?)
}

fn filter(job: &Job) -> Result<()> {
    let x: Array1<f32> = job.array("x")?;
    job.save("kept", &job.time(streams::filter, |f| f.call(&x))?)
}

fn mss(job: &Job) -> Result<()> {
    let x: Array1<i32> = job.array("x")?;
    job.save_scalar("best", job.time(streams::mss, |f| f.call(&x))?)
}

fn histogram(job: &Job) -> Result<()> {
    let (keys, bins): (Array1<i32>, i32) = (job.array("keys")?, job.scalar("bins")?);
    job.save("counts", &job.time(streams::histogram, |f| f.call(&keys, bins))?)
}

fn spmv(job: &Job) -> Result<()> {
    let [row_start, columns]: [Array1<i32>; 2] = [job.array("row_start")?, job.array("columns")?];
    let [values, x]: [Array1<f32>; 2] = [job.array("values")?, job.array("x")?];
    job.save("y", &job.time(streams::spmv, |f| f.call(&row_start, &columns, &values, &x))?)
}

fn sort(job: &Job) -> Result<()> {
    let keys: Array1<u32> = job.array("keys")?;
    job.save("sorted", &job.time(|keys: Arr1<u32>| keys.sort(), |f| f.call(&keys))?)
}

fn fft(job: &Job) -> Result<()> {
    let [re, im]: [Array2<f32>; 2] = [job.array("re")?, job.array("im")?];
    let (re, im) = job.time(library::fft, |f| f.call(&re, &im))?;
    job.save("spectrum_re", &re)?;
    job.save("spectrum_im", &im)
}
