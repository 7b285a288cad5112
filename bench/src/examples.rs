//! The workloads that are whole programs, each from the same file as its example.

#[path = "../../examples/alignment/program.rs"]
mod alignment;
#[path = "../../examples/asian_option/program.rs"]
mod asian_option;
#[path = "../../examples/attention/program.rs"]
mod attention;
#[path = "../../examples/pagerank/program.rs"]
mod pagerank;
#[path = "../../examples/ray_tracer/program.rs"]
mod ray_tracer;
#[path = "../../examples/wind_tunnel/program.rs"]
mod wind_tunnel;

use anyhow::Result;
use ndarray::{Array1, Array2, ArrayView1};

use self::asian_option::Contract;
use self::ray_tracer::{Sphere, Vector};
use crate::job::Job;

pub(crate) fn find(name: &str) -> Option<fn(&Job) -> Result<()>> {
    Some(match name {
        "ray_tracer" => ray_tracer,
        "wind_tunnel" => wind_tunnel,
        "pagerank" => pagerank,
        "asian_option" => asian_option,
        "attention" => attention,
        "alignment" => alignment,
        _ => return None,
    })
}

fn count(job: &Job, name: &str) -> Result<i64> {
    Ok(job.scalar::<i32>(name)?.into())
}

fn ray_tracer(job: &Job) -> Result<()> {
    let table: Array2<f32> = job.array("spheres")?;
    let sphere = |row: ArrayView1<f32>| Sphere {
        centre: Vector(row[0], row[1], row[2]),
        radius: row[3],
        colour: Vector(row[4], row[5], row[6]),
        shine: row[7],
    };
    let spheres: Vec<_> = table.outer_iter().map(sphere).collect();
    let (height, width, depth): (_, _, i32) =
        (count(job, "height")?, count(job, "width")?, job.scalar("depth")?);
    job.save("image", &job.time(ray_tracer::render, |f| f.call(&spheres, height, width, depth))?)
}

fn wind_tunnel(job: &Job) -> Result<()> {
    let solid: Array2<u8> = job.array("solid")?;
    let (is_solid, steps) = (solid.mapv(|cell| cell != 0), count(job, "steps")?);
    let (wind, viscosity): (f32, f32) = (job.scalar("wind")?, job.scalar("viscosity")?);
    let (down, right) = job.time(wind_tunnel::flow, |f| f.call(&is_solid, wind, viscosity, steps))?;
    job.save("down", &down)?;
    job.save("right", &right)
}

fn pagerank(job: &Job) -> Result<()> {
    let [starts, sources]: [Array1<u32>; 2] = [job.array("starts")?, job.array("sources")?];
    let rounds = count(job, "rounds")?;
    job.save("ranks", &job.time(pagerank::pagerank, |f| f.call(&starts, &sources, rounds))?)
}

fn asian_option(job: &Job) -> Result<()> {
    let contract = Contract {
        spot: job.scalar("spot")?,
        strike: job.scalar("strike")?,
        rate: job.scalar("rate")?,
        volatility: job.scalar("volatility")?,
        months: job.scalar("months")?,
    };
    let (paths, seed) = (count(job, "paths")?, u64::from(job.scalar::<u32>("seed")?));
    let (price, error) = job.time(asian_option::price, |f| f.call(contract, paths, seed))?;
    job.save_scalar("price", price)?;
    job.save_scalar("error", error)
}

fn attention(job: &Job) -> Result<()> {
    let (tokens, heads): (Array2<f32>, _) = (job.array("tokens")?, count(job, "heads")?);
    let weights: [Array2<f32>; 4] =
        [job.array("to_query")?, job.array("to_key")?, job.array("to_value")?, job.array("to_output")?];
    job.save("result", &job.time(attention::attention, |f| f.call(&tokens, weights.each_ref(), heads))?)
}

fn alignment(job: &Job) -> Result<()> {
    let (reads, gene): (Array2<u8>, Array1<u8>) = (job.array("reads")?, job.array("gene")?);
    job.save("scores", &job.time(alignment::align, |f| f.call(&reads, &gene))?)
}
