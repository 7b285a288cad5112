//! Generated code on other processors, systems and compilers, as far as x86-64 Linux can show it.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod cases;
mod foreign;

use kenaz::codegen_cpu::{Isa, Toolchain};
use kenaz::runtime::host_supports;

use self::cases::{Named, kernels, operations, pass_tests, random};
use self::foreign::{Emulator, Platform};

const QEMU: Emulator =
    Emulator { compiler: "aarch64-linux-gnu-gcc", runner: "qemu-aarch64 -L /usr/aarch64-linux-gnu" };
const WINE: Emulator = Emulator { compiler: "x86_64-w64-mingw32-gcc", runner: "wine" };
const HERE: Emulator = Emulator { compiler: "cc", runner: "env" };

const ARM_GCC: Platform =
    Platform { compiler: "aarch64-linux-gnu-gcc", toolchain: Toolchain::Elf, isa: Isa::Neon };
const ARM_CLANG: Platform = Platform { compiler: "clang --target=aarch64-linux-gnu", ..ARM_GCC };

const WINDOWS: [(&str, Toolchain); 3] = [
    ("clang --target=x86_64-pc-windows-msvc", Toolchain::MsvcClang),
    ("clang --target=x86_64-w64-mingw32 -fuse-ld=lld", Toolchain::MinGwClang),
    ("x86_64-w64-mingw32-gcc", Toolchain::MinGwGcc),
];

fn samples() -> Vec<Named> {
    [vec![operations()], kernels()].concat()
}

/// The sets of instructions that this machine can run.
fn isas() -> impl Iterator<Item = Isa> {
    [Isa::Portable, Isa::Avx2, Isa::Avx512].into_iter().filter(|&isa| host_supports(isa))
}

#[test]
fn aarch64_code_from_gcc_agrees_with_the_interpreter() {
    ARM_GCC.run(&QEMU, &[samples(), pass_tests(20)].concat());
}

#[test]
fn aarch64_code_from_clang_agrees_with_the_interpreter() {
    ARM_CLANG.run(&QEMU, &samples());
}

#[test]
fn code_for_macos_compiles_and_links() {
    // The system's library is not here to link against.
    for (compiler, isa) in [
        (
            "clang --target=arm64-apple-macos11 -fuse-ld=lld -nostdlib -Wl,-undefined,dynamic_lookup",
            Isa::Neon,
        ),
        (
            "clang --target=x86_64-apple-macos11 -fuse-ld=lld -nostdlib -Wl,-undefined,dynamic_lookup",
            Isa::Avx2,
        ),
    ] {
        Platform { compiler, toolchain: Toolchain::Apple, isa }.build(&[operations()]);
    }
}

#[test]
fn code_for_windows_links_without_a_c_runtime() {
    let ((compiler, toolchain), cases) = (WINDOWS[0], [operations(), kernels().swap_remove(1)]);
    Platform { compiler, toolchain, isa: Isa::Portable }.build(&cases);
    Platform { compiler: "clang --target=aarch64-pc-windows-msvc", toolchain, isa: Isa::Neon }.build(&cases);
}

#[test]
#[ignore = "takes minutes"]
fn much_aarch64_code_agrees_with_the_interpreter() {
    ARM_GCC.run(&QEMU, &pass_tests(1));
    ARM_CLANG.run(&QEMU, &random(50));
}

#[test]
#[ignore = "needs Wine and MinGW"]
fn code_for_windows_agrees_with_the_interpreter() {
    for (compiler, toolchain) in WINDOWS {
        isas().for_each(|isa| Platform { compiler, toolchain, isa }.run(&WINE, &samples()));
    }
}

#[test]
#[ignore = "needs GCC 11"]
fn code_from_the_oldest_gcc_agrees_with_the_interpreter() {
    isas().for_each(|isa| {
        Platform { compiler: "gcc-11", toolchain: Toolchain::Elf, isa }.run(&HERE, &samples())
    });
}
