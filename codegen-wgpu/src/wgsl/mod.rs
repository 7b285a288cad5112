//! WGSL for the kernels of a device program.
//!
//! It assumes a program that is verified for a device, and guarantees a module that keeps WGSL's
//! rules, uniformity among them, and computes what the simulator does. The steps are:
//!
//! 1. `legalise` writes out calls, copies and zeroing, and `limits` refuses what the device lacks.
//! 2. `narrow` makes a second form of the kernel, which computes its indices in 32 bits.
//! 3. `points_to` finds the memory behind each address, and `uniformity` finds the tests around
//!    barriers that threads must vote on.
//! 4. `print` translates node by node. Whatever WGSL lacks or gets wrong is a call of a function in
//!    `library/`, and each access to memory is a call of an accessor.
//! 5. For each launch, `plan` picks a form and fits the buffers to the bindings. For each layout that
//!    results, `module` adds the bindings, the accessors, and the part of the library that is used.

mod access;
mod foreign;
mod legalise;
mod library;
mod limits;
mod module;
mod narrow;
mod plan;
mod points_to;
mod print;
#[doc(hidden)]
pub mod probe;
mod repr;
mod shader;
pub mod status;
mod uniform;
mod uniformity;

use kenaz_imp::{Builder, Bump, Kernel, Program};
use kenaz_ir::stack;

use self::foreign::Foreign;
pub use self::plan::{Binding, BufferInfo, Layout, Origin, Piece, Plan, Resource};
use self::points_to::PointsTo;
pub use self::shader::{Limit, Shader, ShaderError, WgslFunction};
use self::uniformity::Uniformity;
use crate::GpuTarget;

/// Translates a kernel of `program`. `foreign` has the WGSL for the foreign functions that it calls.
///
/// # Errors
/// If the kernel needs something that the device, or WGSL, lacks.
pub fn emit_wgsl(
    program: &Program,
    kernel: &Kernel,
    target: &GpuTarget,
    foreign: &[WgslFunction],
) -> Result<Shader, ShaderError> {
    stack::with_room(|| translate(program, kernel, target, foreign))
}

fn translate(
    program: &Program,
    kernel: &Kernel,
    target: &GpuTarget,
    foreign: &[WgslFunction],
) -> Result<Shader, ShaderError> {
    let arena = Bump::new();
    // Only variables are added. Copying the program's tables for each kernel would take quadratic time.
    let (functions, foreign_functions, constants, sites, sizes) = Default::default();
    let bare = Program { functions, foreign: foreign_functions, constants, sites, sizes, ..*program };
    let b = Builder::resume(&arena, &bare);
    let uses = kernel.all_uses(program);
    let kernel = Kernel { body: legalise::legalise(&b, program, kernel.body), ..*kernel };
    limits::check(program, &kernel, &uses, target, foreign)?;
    let foreign = Foreign::new(program, kernel.body, foreign);
    let points_to = PointsTo::new(&kernel, &uses);
    let (body, guard) = narrow::narrow(&b, &kernel, &uses);
    let [(wide_code, uniformity), (narrow_code, _)] = [kernel, Kernel { body, ..kernel }].map(|form| {
        let uniformity = Uniformity::new(&form);
        (print::entry_point(program, &form, &uses, &points_to, &uniformity, &foreign), uniformity)
    });
    let effects = uniformity.effects_of(kernel.body);
    Ok(Shader {
        name: kernel.name.to_owned(),
        target: *target,
        local: kernel.local().iter().map(|block| block.memory).collect(),
        memories: access::needs(kernel.body, &points_to),
        uses,
        wide_code,
        narrow_code,
        guard,
        foreign_code: foreign.code,
        reports: effects.reports(),
        prints: effects.prints,
        votes: uniformity.has_votes(),
    })
}
