//! The files and the clock of one workload.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use kenaz::{Compiled, Trace};
use ndarray::{ArrayViewD, Dimension, Ix0};
use ndarray_npy::{ReadableElement, WritableElement};

pub(crate) struct Job {
    inputs: PathBuf,
    outputs: PathBuf,
    runs: usize,
}

impl Job {
    pub(crate) fn new(inputs: PathBuf, outputs: PathBuf, runs: usize) -> Self {
        Self { inputs, outputs, runs }
    }

    pub(crate) fn array<T: ReadableElement, D: Dimension>(&self, name: &str) -> Result<ndarray::Array<T, D>> {
        let path = self.inputs.join(format!("{name}.npy"));
        ndarray_npy::read_npy(&path).with_context(|| format!("cannot read {}", path.display()))
    }

    pub(crate) fn scalar<T: ReadableElement>(&self, name: &str) -> Result<T> {
        Ok(self.array::<T, Ix0>(name)?.into_scalar())
    }

    pub(crate) fn save<T: WritableElement + kenaz::Prim, const RANK: usize>(
        &self,
        name: &str,
        array: &kenaz::Array<T, RANK>,
    ) -> Result<()> {
        self.write(name, &array.shape(), array)
    }

    pub(crate) fn save_scalar<T: WritableElement>(&self, name: &str, value: T) -> Result<()> {
        self.write(name, &[], &[value])
    }

    /// Compiles `program`, runs `call` on it, prints the times, and gives the last result.
    pub(crate) fn time<S, R>(
        &self,
        program: impl Trace<S>,
        call: impl Fn(&Compiled<S>) -> Result<R, kenaz::Error>,
    ) -> Result<R> {
        let start = Instant::now();
        let compiled = kenaz::compile(program)?;
        let mut result = call(&compiled)?;
        let compile_s = start.elapsed().as_secs_f64();
        let mut run_s = Vec::new();
        for _ in 0..self.runs {
            drop(result);
            let start = Instant::now();
            result = call(&compiled)?;
            run_s.push(start.elapsed().as_secs_f64());
        }
        println!(r#"{{"compile_s": {compile_s}, "run_s": {run_s:?}}}"#);
        Ok(result)
    }

    fn write<T: WritableElement>(&self, name: &str, shape: &[usize], elements: &[T]) -> Result<()> {
        let path = self.outputs.join(format!("{name}.npy"));
        ndarray_npy::write_npy(&path, &ArrayViewD::from_shape(shape, elements)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
