//! The translation unit: its names, its types, its helpers and its text.

use std::fmt::Display;
use std::mem;

use indexmap::IndexSet;
use kenaz_imp::Type;
use kenaz_ir::text::Listing;
use kenaz_ir::{Prim, Span};
use rustc_hash::FxHashSet;

use crate::{Isa, abi};

/// A C file in the making. Each section holds only what a later one has asked for.
pub(super) struct Unit {
    pub(super) isa: Isa,
    function_names: Vec<String>,
    /// The names of the kernels that are defined.
    pub(super) kernels: IndexSet<String>,
    /// The names of the types and helpers that are defined.
    known: FxHashSet<String>,
    typedefs: String,
    helpers: String,
    pub(super) functions: Listing,
    /// The function being written.
    text: Listing,
    depth: usize,
    /// That of the statement being written.
    pub(super) span: Span,
}

impl Unit {
    pub(super) fn new<'a>(isa: Isa, function_names: impl Iterator<Item = &'a str>) -> Self {
        Self {
            isa,
            function_names: function_names.map(identifier).collect(),
            kernels: IndexSet::new(),
            known: FxHashSet::default(),
            typedefs: String::new(),
            helpers: String::new(),
            functions: Listing::default(),
            text: Listing::default(),
            depth: 0,
            span: Span::UNKNOWN,
        }
    }

    pub(super) fn finish(self) -> Listing {
        let inline = "#define KZ_INLINE static inline __attribute__((always_inline))\n";
        let end_run = if self.functions.text().contains("KZ_END_RUN") { super::stmt::END_RUN } else { "" };
        let preamble =
            [abi::DECLARATIONS, inline, end_run, "\n", &self.typedefs, "\n", &self.helpers].concat();
        let mut file = Listing::from(preamble.as_str());
        file.append(&self.functions);
        file
    }

    pub(super) fn function_name(&self, position: usize) -> String {
        format!("function{position}_{}", self.function_names[position])
    }

    /// Defines a function that returns a status, ahead of any that is being written.
    pub(super) fn define(&mut self, signature: &str, fill: impl FnOnce(&mut Self)) {
        let outer = (mem::take(&mut self.text), mem::take(&mut self.depth));
        self.braces(signature, |unit| {
            fill(unit);
            unit.line("return 0;");
        });
        self.functions.write(Span::UNKNOWN, "\n");
        self.functions.append(&self.text);
        (self.text, self.depth) = outer;
    }

    pub(super) fn line(&mut self, text: impl Display) {
        self.text.line(self.span, 2 * self.depth, text);
    }

    pub(super) fn indented(&mut self, fill: impl FnOnce(&mut Self)) {
        self.depth += 1;
        fill(self);
        self.depth -= 1;
    }

    pub(super) fn braces(&mut self, heading: &str, fill: impl FnOnce(&mut Self)) {
        self.line(format!("{heading} {{").trim_start());
        self.indented(fill);
        self.line("}");
    }

    /// Adds the text that defines `name` to the helpers, the first time that it is asked for.
    pub(super) fn once(&mut self, name: &str, definition: impl FnOnce(&mut Self) -> String) {
        if self.known.insert(name.to_owned()) {
            let definition = definition(self);
            self.helpers.extend([&definition, "\n"]);
        }
    }

    /// Defines, once, a function whose parameters are `a`, `b`, `c` and `d`.
    pub(super) fn helper(
        &mut self,
        name: &str,
        is_inline: bool,
        result: Option<Type>,
        params: &[Type],
        body: impl FnOnce(&mut Self) -> String,
    ) {
        self.once(name, |unit| {
            let head = result.map_or_else(|| format!("void {name}"), |ty| unit.declarator(ty, name));
            let params = commas(params.iter().zip('a'..).map(|(&ty, name)| unit.declarator(ty, name)));
            let kind = if is_inline { "KZ_INLINE" } else { "static __attribute__((noinline))" };
            let body = body(unit);
            if !body.contains('\n') {
                return format!("{kind} {head}({params}) {{ {body} }}");
            }
            let indent = |line: &str| format!("{}{line}\n", if line.starts_with('#') { "" } else { "  " });
            format!("{kind} {head}({params}) {{\n{}}}", body.lines().map(indent).collect::<String>())
        });
    }

    /// The name of a type. A mask is a vector of signed integers.
    pub(super) fn ty(&mut self, ty: Type) -> String {
        match ty {
            Type::Scalar(prim) => self.prim(prim).into(),
            Type::Memory(prim) => format!("{} *", self.element(prim)),
            Type::Vector { .. } | Type::Mask { .. } => {
                let (lane, name) = (self.prim(ty.lane()), ty.with_lane(ty.lane()).to_string());
                self.typedef(&name, || format!("{lane} {name} __attribute__((vector_size({})))", bytes(ty)));
                name
            }
        }
    }

    /// The name of a vector type that may lie at any address.
    pub(super) fn unaligned(&mut self, ty: Type) -> String {
        let aligned = self.ty(ty);
        let name = format!("{aligned}u");
        self.typedef(&name, || format!("{aligned} {name} __attribute__((aligned(1)))"));
        name
    }

    /// The name of a scalar type in memory.
    pub(super) fn element(&mut self, prim: Prim) -> &'static str {
        self.prim(if prim == Prim::Bool { Prim::U8 } else { prim })
    }

    pub(super) fn prim(&mut self, prim: Prim) -> &'static str {
        let builtin = match prim {
            Prim::Bool => return "_Bool",
            Prim::I8 => "signed char",
            Prim::I16 => "short",
            Prim::I32 => "int",
            Prim::I64 => "long long",
            Prim::U8 => "unsigned char",
            Prim::U16 => "unsigned short",
            Prim::U32 => "unsigned",
            Prim::U64 => "unsigned long long",
            Prim::F32 => "float",
            Prim::F64 => "double",
        };
        self.typedef(prim.name(), || format!("{builtin} {prim}"));
        prim.name()
    }

    pub(super) fn declarator(&mut self, ty: Type, name: impl Display) -> String {
        let gap = if matches!(ty, Type::Memory(_)) { "" } else { " " };
        format!("{}{gap}{name}", self.ty(ty))
    }

    pub(super) fn typedef(&mut self, name: &str, definition: impl FnOnce() -> String) {
        if !self.known.contains(name) {
            self.known.insert(name.to_owned());
            self.typedefs.extend(["typedef ", &definition(), ";\n"]);
        }
    }
}

/// The size of a vector or a mask.
pub(super) fn bytes(ty: Type) -> usize {
    ty.lane().bytes() * usize::from(ty.lanes())
}

pub(super) fn commas(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Any text as the tail of an identifier.
pub(super) fn identifier(name: &str) -> String {
    name.chars().take(48).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}
