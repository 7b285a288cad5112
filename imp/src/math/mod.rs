//! The maths functions, as ImpCode.
