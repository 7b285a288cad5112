//! Puts a module together for one layout of bindings.

use std::fmt::Write;

use kenaz_ir::Span;
use kenaz_ir::text::Listing;

use super::access::{Access, Storage};
use super::points_to::Root;
use super::{Layout, Shader, library, uniform};

pub(super) fn assemble(shader: &Shader, layout: &Layout) -> Listing {
    let mut declarations = uniform::declaration(&shader.uses);
    let status =
        if shader.reports { "read_write> status: array<atomic<u32>>" } else { "read> status: array<u32>" };
    _ = writeln!(declarations, "@group(0) @binding(1) var<storage, {status};");

    let mut bindings = 2..;
    let mut regions = Vec::new();
    for (position, &(cell, windows)) in layout.regions.iter().enumerate() {
        let members = shader.memories.iter().zip(&layout.region_of).filter(|&(_, &of)| of == Some(position));
        let is_written = members.into_iter().any(|((_, needs), _)| needs.writes);
        let (mode, ty) = (if is_written { "read_write" } else { "read" }, cell.wgsl_type());
        let arrays = bindings.by_ref().take(windows).map(|binding| {
            _ = writeln!(
                declarations,
                "@group(0) @binding({binding}) var<storage, {mode}> buffer{binding}: array<{ty}>;"
            );
            format!("buffer{binding}")
        });
        regions.push(Storage {
            arrays: arrays.collect(),
            window_cells: shader.window_bytes() / cell.bytes(),
            cell,
        });
    }

    declarations += "\noverride size_x = 1u;\noverride size_y = 1u;\noverride size_z = 1u;\n";
    declarations += "override group_size = size_x * size_y * size_z;\n";
    declarations += "// Whether there are 2^32 threads or more.\noverride is_huge = 0u;\n";
    (0..shader.local.len()).for_each(|k| _ = writeln!(declarations, "override local{k}_count = 1u;"));

    let mut accessors = String::new();
    for (&(root, needs), &region) in shader.memories.iter().zip(&layout.region_of) {
        let cell = needs.cell();
        let ty = cell.wgsl_type();
        let declaration = match root {
            Root::Local(..) => Some(format!("var<workgroup> {root}: array<{ty}, {root}_count>;\n")),
            Root::Scratch(_, count) => Some(format!("var<private> {root}: array<{ty}, {}>;\n", count.max(1))),
            Root::Use(..) | Root::Arena(_) | Root::Null(_) => None,
        };
        let own =
            Storage { arrays: declaration.iter().map(|_| root.to_string()).collect(), window_cells: 0, cell };
        declarations.extend(declaration);
        let storage = region.map_or(&own, |region| &regions[region]);
        accessors.extend(Access::all().map(|access| storage.accessor(root, access)));
    }

    let Shader { name, foreign_code, target, .. } = shader;
    let code = if layout.is_narrow { &shader.narrow_code } else { &shader.wide_code };
    let functions = library::link(&[&declarations, code.text()], &accessors, target);
    let parts = [&declarations, code.text(), foreign_code, &functions];
    let has_f64 = target.has_f64 && parts.into_iter().flat_map(library::names).any(|name| name == "f64");
    let directive = if has_f64 { "enable wgpu_f64;\n\n" } else { "" };
    let mut module =
        Listing::from(format!("// The kernel {name:?}.\n\n{directive}{declarations}\n").as_str());
    module.append(code);
    module.line(Span::UNKNOWN, 0, format!("{foreign_code}{functions}").trim_end());
    module
}
