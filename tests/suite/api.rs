//! The traits that users rely on, and that a new field could take away unnoticed.

use std::error::Error;
use std::fmt::Debug;

use kenaz::prelude::*;
use kenaz::{codegen_wgpu, imp, ir, passes, runtime};

/// Compiles only if each type has the traits.
macro_rules! assert_impl {
    ($($bound:path),+ => $($ty:ty),+ $(,)?) => {
        const _: () = {
            const fn has_them<T: Send + Sync + 'static $(+ $bound)+>() {}
            $(has_them::<$ty>();)+
        };
    };
}

assert_impl!(Debug, Clone =>
    Compiled<fn(Arr1<f32>) -> Val<f32>>,
    Target,
    kenaz::Array<f32, 2>,
    kenaz::CancelToken,
    kenaz::CompiledProgram,
    kenaz::Explanation,
    kenaz::Inspection,
    kenaz::Profile,
    kenaz::Tuning,
    ir::Program,
    ir::Value,
    passes::Options,
    runtime::Config,
    runtime::Executable,
    runtime::SharedDevice,
);

assert_impl!(Debug => DeviceArray<Arr1<f32>>, runtime::Buffer, runtime::DeviceExecutable);

assert_impl!(Error =>
    kenaz::Error,
    codegen_wgpu::Unsupported,
    imp::SizeError,
    imp::VerifyError,
    ir::Failure,
    ir::VerifyError,
    ir::interpret::Error,
    ir::text::ParseError,
    passes::UnknownPass,
    runtime::BuildError,
    runtime::CallError,
    runtime::DeviceError,
);
