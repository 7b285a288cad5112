//! A call that can be repeated and timed, without the cost of moving its data.

use std::time::{Duration, Instant};

use kenaz_ir::{ArrayValue, Prim, Value};
use kenaz_runtime::{Arg, Buffer, Resident};

use super::frame::{Args, Places, Results};
use super::{CompiledProgram, Error};

/// A program with arguments that lie where it runs. On a device its results stay there too.
///
/// ```
/// use kenaz::prelude::*;
///
/// let total = compile(|xs: Arr1<f32>| xs.sum())?;
/// let call = total.program().prepare(&total.sample(&[1.0; 1000])?)?;
/// println!("it took {:?}", call.time()?);
/// # Ok::<(), kenaz::Error>(())
/// ```
#[derive(Debug)]
pub struct PreparedCall {
    program: CompiledProgram,
    args: Vec<Prepared>,
    /// On a device, the array that each result is said to replace, so that it is not downloaded.
    placeholder: Option<Resident>,
}

#[derive(Debug)]
enum Prepared {
    Scalar(kenaz_ir::Scalar),
    Host(Buffer),
    Resident(Resident),
}

impl CompiledProgram {
    /// Copies a value for each parameter to where the program runs.
    ///
    /// # Errors
    /// If there is no room for them, or the device fails.
    pub fn prepare(&self, args: &[Value]) -> Result<PreparedCall, Error> {
        let upload = |device, array: &ArrayValue| -> Result<_, Error> {
            Ok(Resident::upload(device, &Buffer::from_value(array)?.view())?)
        };
        let prepare = |arg: &Value| match (arg, self.device()) {
            (&Value::Scalar(scalar), _) => Ok(Prepared::Scalar(scalar)),
            (Value::Array(array), None) => Ok(Prepared::Host(Buffer::from_value(array)?)),
            (Value::Array(array), Some(device)) => upload(device, array).map(Prepared::Resident),
        };
        let placeholder = self.device().map(|device| upload(device, &ArrayValue::new(Prim::U8, vec![0], [])));
        let args = args.iter().map(prepare).collect::<Result<_, _>>()?;
        Ok(PreparedCall { program: self.clone(), args, placeholder: placeholder.transpose()? })
    }
}

impl PreparedCall {
    /// Makes the call, drops its results, and tells how long it took.
    ///
    /// # Errors
    /// If the values do not fit the parameters, the program or its device fails, or the call is cancelled.
    pub fn time(&self) -> Result<Duration, Error> {
        self.time_of(&self.program)
    }

    /// Times the same program with other sizes.
    pub(super) fn time_of(&self, program: &CompiledProgram) -> Result<Duration, Error> {
        let (mut args, mut places, mut results) = (Args::default(), Places::default(), Results::default());
        for arg in &self.args {
            match arg {
                &Prepared::Scalar(scalar) => args.host.push(Arg::Scalar(scalar)),
                Prepared::Host(array) => args.host.push(Arg::Lent(array.view())),
                Prepared::Resident(array) => args.push_resident(array),
            }
        }
        if let Some(placeholder) = &self.placeholder {
            program.source().entry().body.results.iter().for_each(|_| places.keep(placeholder));
        }
        let start = Instant::now();
        program.run(0, &mut args, &mut places, &mut results)?;
        Ok(start.elapsed())
    }
}
