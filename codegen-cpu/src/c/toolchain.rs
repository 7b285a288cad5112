//! What each system's C compilers need to make a shared library of generated code.

use crate::{CpuTarget, c_flags};

/// A kind of C compiler, with its linker and its format of libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Toolchain {
    /// GCC or Clang on Linux, and on other systems that use ELF.
    Elf,
    /// Clang or GCC on macOS.
    Apple,
    /// MinGW's GCC on Windows.
    MinGwGcc,
    /// Clang for MinGW on Windows.
    MinGwClang,
    /// Clang for MSVC on Windows. It needs neither Visual Studio nor the Windows SDK.
    MsvcClang,
}

/// A library for Windows links to nothing. It exports an array by this name, which its loader must fill
/// before the first call with the addresses of `memcpy`, `memmove` and `memset`, then of `floor`, `ceil`,
/// `trunc`, `rint`, `sqrt` and `fma` for `float`, and then of the same six for `double`.
pub const IMPORTS_SYMBOL: &str = "kenaz_imports";

impl Toolchain {
    /// What goes ahead of the source.
    pub fn prelude(self) -> &'static str {
        match self {
            Self::Elf | Self::Apple => "",
            Self::MinGwGcc | Self::MinGwClang | Self::MsvcClang => include_str!("windows.c"),
        }
    }

    /// All flags of the command that compiles and links. They follow the name of the source.
    pub fn flags(self, target: &CpuTarget) -> Vec<&'static str> {
        // Without a time stamp, one source always gives the same bytes.
        let linking: &[_] = match self {
            // Generated code has no constructors, so it needs no start files. The other systems probe large
            // frames unasked, so that none steps over the stack's guard page.
            Self::Elf => &["-fPIC", "-fstack-clash-protection", "-nostartfiles", "-Wl,--as-needed", "-lm"],
            Self::Apple => &[],
            // GCC spills wide vectors with aligned moves, though it aligns Windows' stack to 16 bytes only.
            Self::MinGwGcc => &["-Wa,-muse-unaligned-vector-move", "-Wl,--no-insert-timestamp"],
            Self::MinGwClang => &["-Wl,--no-insert-timestamp"],
            Self::MsvcClang => &["-fuse-ld=lld", "-Wl,/Brepro"],
        };
        let alone: &[_] =
            if self.prelude().is_empty() { &[] } else { &["-nostdlib", "-fno-stack-protector"] };
        [&c_flags(target), &["-pipe", "-shared"][..], linking, alone].concat()
    }
}
