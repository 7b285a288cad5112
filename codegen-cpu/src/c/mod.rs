//! The C emitter.

use crate::CpuTarget;

/// The C source of a vectorised program.
pub fn emit_c(_program: &kenaz_imp::Program, _target: &CpuTarget) -> String {
    unimplemented!()
}

/// The flags that GCC and Clang need to compile that source, apart from those of linking.
pub fn c_flags(_target: &CpuTarget) -> Vec<&'static str> {
    unimplemented!()
}
