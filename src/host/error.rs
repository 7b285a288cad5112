//! The one error type of compiling and calling.

use std::fmt;

use kenaz_codegen_wgpu::wgsl::ShaderError;
use kenaz_imp::SizeError;
use kenaz_ir::{Failure, Fault, Scalar, Span, VerifyError};
use kenaz_runtime::{BuildError, CallError, DeviceError};

use crate::lang::TraceError;

/// Why a function did not compile, or a call has no result. After a failed call, the function can
/// be called again.
///
/// ```
/// use kenaz::{ErrorKind, ir::Fault, prelude::*};
///
/// let third = compile(|xs: Arr1<i32>| xs.at(2))?;
/// let error = third.call(&[7]).unwrap_err();
/// assert_eq!((error.kind(), error.fault()), (ErrorKind::Failure, Some(&Fault::IndexOutOfRange)));
/// assert_eq!(error.values(), [2i64.into(), 1i64.into()]);
/// assert!(error.to_string().ends_with("index 2 is out of range for length 1"));
/// # Ok::<(), kenaz::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
    span: Span,
    failure: Option<Failure>,
}

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The closure misused a traced value, the IR is not a valid source-stage program, or the program
    /// passes a limit on its size, nesting or rank.
    Program,
    /// A `KENAZ_` variable, a setting of the [`Target`](crate::Target) or a named size has a bad value.
    Settings,
    /// The C compiler that was asked for is missing, or one failed, or machine code could not be loaded.
    Toolchain,
    /// Arguments do not fit the program's parameters, or a result does not fit its destination.
    Mismatch,
    /// The running program failed. [`Error::fault`] says how.
    Failure,
    /// There is no GPU, or it was lost, or its driver failed or refused a shader. On the simulator, a
    /// check fired.
    Device,
    /// The program needs a feature that the device lacks, or exceeds one of its limits.
    Unsupported,
    /// The call was stopped by its [`CancelToken`](crate::CancelToken).
    Cancelled,
}

impl Error {
    /// What the error is about.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The place in the user's source, if one is to blame.
    pub fn location(&self) -> Option<Span> {
        Some(self.0.span).filter(|&span| span != Span::UNKNOWN)
    }

    /// How the running program failed, if it did.
    pub fn fault(&self) -> Option<&Fault> {
        self.0.failure.as_ref().map(|failure| &failure.fault)
    }

    /// The values that the running program failed on, in the order of the message.
    pub fn values(&self) -> &[Scalar] {
        self.0.failure.as_ref().map_or(&[], |failure| &failure.values)
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self(Box::new(Details { kind, message: message.to_string(), span: Span::UNKNOWN, failure: None }))
    }

    /// Blames `span`, unless the error has a place already.
    #[cold]
    pub(super) fn or_at(mut self, span: Span) -> Self {
        if self.location().is_some() {
            return self;
        }
        if let Some(failure) = self.0.failure {
            return Failure { span, ..failure }.into();
        }
        self.0.message = format!("{span}: {}", self.0.message);
        self.0.span = span;
        self
    }

    pub(super) fn of_trace(cause: TraceError) -> Self {
        let mut error = Self::new(ErrorKind::Program, &cause);
        error.0.span = cause.span;
        error
    }
}

impl From<Failure> for Error {
    #[cold]
    fn from(failure: Failure) -> Self {
        let (message, span) = (failure.to_string(), failure.span);
        Self(Box::new(Details { kind: ErrorKind::Failure, message, span, failure: Some(failure) }))
    }
}

impl From<VerifyError> for Error {
    fn from(error: VerifyError) -> Self {
        let span = error.span;
        let mut error = Self::new(ErrorKind::Program, error);
        error.0.span = span;
        error
    }
}

impl From<SizeError> for Error {
    fn from(error: SizeError) -> Self {
        Self::new(ErrorKind::Settings, error)
    }
}

impl From<BuildError> for Error {
    fn from(error: BuildError) -> Self {
        use BuildError::*;
        let kind = match error {
            Stage(_) | MissingForeign(_) => ErrorKind::Program,
            Isa(_) | VectorBits(_) | Threads(_) | CacheIsNotAFolder(_) => ErrorKind::Settings,
            _ => ErrorKind::Toolchain,
        };
        Self::new(kind, error)
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Failure(failure) => failure.into(),
            CallError::Cancelled => Self::new(ErrorKind::Cancelled, error),
            _ => Self::new(ErrorKind::Mismatch, error),
        }
    }
}

impl From<ShaderError> for Error {
    fn from(cause: ShaderError) -> Self {
        let error = Self::new(ErrorKind::Unsupported, &cause);
        cause.span.filter(|&span| span != Span::UNKNOWN).into_iter().fold(error, Self::or_at)
    }
}

impl From<DeviceError> for Error {
    fn from(error: DeviceError) -> Self {
        #[cfg(feature = "gpu")]
        use kenaz_runtime::gpu::GpuError;
        let kind = match &error {
            DeviceError::Call(error) => return error.clone().into(),
            DeviceError::Stage(_) => ErrorKind::Program,
            DeviceError::WrongDevice => ErrorKind::Mismatch,
            DeviceError::Size(_) => ErrorKind::Unsupported,
            DeviceError::Unsupported(cause) => {
                let mut error = Self::new(ErrorKind::Unsupported, cause);
                error.0.span = cause.span();
                return error;
            }
            #[cfg(feature = "gpu")]
            DeviceError::Gpu(GpuError::Limit(cause)) => return cause.clone().into(),
            #[cfg(feature = "gpu")]
            DeviceError::Gpu(GpuError::NoSuchAdapter { .. }) => ErrorKind::Settings,
            #[cfg(feature = "gpu")]
            DeviceError::Gpu(GpuError::Unshareable(_)) => ErrorKind::Mismatch,
            _ => ErrorKind::Device,
        };
        Self::new(kind, error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

/// This is what `unwrap` and `main` show, so it is the message as it reads best.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}({self})", self.kind())
    }
}

impl std::error::Error for Error {}
