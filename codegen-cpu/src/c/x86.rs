//! The instructions of AVX2 and AVX-512, through the compilers' builtins.
//!
//! A mask is a vector on both. AVX-512's own mask registers appear only inside helpers.

use kenaz_imp::{Type, VectorOp};
use kenaz_ir::{Prim, ScalarOp};

use super::expr::{Instance, Native, Operation};
use super::unit::{Unit, bytes, commas};
use crate::Isa;

/// The argument of an AVX-512 builtin that keeps the current rounding mode.
const CURRENT_ROUNDING: u8 = 4;

/// A vector type that fills a register, and the pieces of builtins' names that depend on it.
#[derive(Clone, Copy)]
struct Register {
    ty: Type,
    bits: usize,
    /// `b`, `w`, `d` or `q`.
    letter: char,
    /// `qi`, `hi`, `si` or `di`.
    mode: &'static str,
    /// `ps` or `pd`.
    float: &'static str,
    /// The width, where the names of the 128-bit builtins leave it out.
    suffix: &'static str,
}

impl Unit {
    pub(super) fn is_x86(&self) -> bool {
        matches!(self.isa, Isa::Avx2 | Isa::Avx512)
    }

    /// The body of a helper, where the machine does better than the portable form.
    pub(super) fn x86_body(&mut self, instance: Instance) -> Option<Native> {
        if let Operation::Op(ScalarOp::Cast(_)) | Operation::Vector(VectorOp::Truncate) = instance.operation {
            return self.x86_cast(instance.params[0], instance.ty());
        }
        let register = self.register(instance.ty())?;
        match instance.operation {
            Operation::Op(ScalarOp::Select) => self.x86_select(register),
            Operation::Join => self.x86_join(register),
            Operation::Vector(VectorOp::Any | VectorOp::Bits | VectorOp::Pack) => {
                self.x86_masks(instance, register)
            }
            Operation::Vector(VectorOp::Gather) => self.x86_gather(instance, register),
            Operation::Vector(VectorOp::Load) | Operation::StoreMasked | Operation::Stream => {
                self.x86_memory(instance.operation, register)
            }
            operation if register.ty.prim().is_float() => self.x86_float(operation, register),
            Operation::Op(op) => self.x86_integer(op, register),
            _ => None,
        }
    }

    fn register(&self, ty: Type) -> Option<Register> {
        let bits = 8 * bytes(ty);
        let suffix = match (self.isa, bits) {
            (Isa::Avx2 | Isa::Avx512, 128) => "",
            (Isa::Avx2 | Isa::Avx512, 256) => "256",
            (Isa::Avx512, 512) => "512",
            _ => return None,
        };
        let size = ty.lane().bytes().ilog2() as usize;
        let (letter, mode) = [('b', "qi"), ('w', "hi"), ('d', "si"), ('q', "di")][size];
        Some(Register { ty, bits, letter, mode, float: if size == 3 { "pd" } else { "ps" }, suffix })
    }

    fn x86_float(&mut self, operation: Operation, register: Register) -> Option<Native> {
        let Register { bits, float, suffix, .. } = register;
        let plain = |name: &str, args: &str| format!("return __builtin_ia32_{name}{float}{suffix}({args});");
        let rounded = |name: &str, args: &str| match bits {
            512 => Native::Each {
                gcc: format!(
                    "return __builtin_ia32_{name}{float}512_mask({args}, a, -1, {CURRENT_ROUNDING});"
                ),
                clang: plain(name, &format!("{args}, {CURRENT_ROUNDING}")),
            },
            _ => Native::Both(plain(name, args)),
        };
        // Clang 22 has dropped some builtins for ones that suit any machine.
        let or_generic = |name: &str, generic: &str, args: &str| {
            format!(
                "#if defined __clang__ && !__has_builtin(__builtin_ia32_{name}{float}{suffix})\n\
                 return __builtin_elementwise_{generic}({args});\n#else\n{}\n#endif",
                plain(name, args)
            )
        };
        // 8 suppresses the inexact exception.
        let round = |mode: u8| match bits {
            512 => format!(
                "return __builtin_ia32_rndscale{float}_mask(a, 8 | {mode}, a, -1, {CURRENT_ROUNDING});"
            ),
            _ => plain("round", &format!("a, 8 | {mode}")),
        };
        let estimate = |name: &str| match self.isa {
            Isa::Avx512 => format!("return __builtin_ia32_{name}14ps{bits}_mask(a, a, -1);"),
            _ => plain(name, "a"),
        };
        Some(Native::Both(match operation {
            Operation::Op(ScalarOp::Sqrt) if bits == 512 => return Some(rounded("sqrt", "a")),
            Operation::Op(ScalarOp::Sqrt) => or_generic("sqrt", "sqrt", "a"),
            Operation::Vector(VectorOp::Lesser) => return Some(rounded("min", "a, b")),
            Operation::Vector(VectorOp::Greater) => return Some(rounded("max", "a, b")),
            Operation::Op(ScalarOp::RoundEven) => round(0),
            Operation::Op(ScalarOp::Floor) => round(1),
            Operation::Op(ScalarOp::Ceil) => round(2),
            Operation::Op(ScalarOp::Trunc) => round(3),
            Operation::Op(ScalarOp::MulAdd) if bits == 512 => {
                format!("return __builtin_ia32_vfmadd{float}512_mask(a, b, c, -1, {CURRENT_ROUNDING});")
            }
            Operation::Op(ScalarOp::MulAdd) => or_generic("vfmadd", "fma", "a, b, c"),
            Operation::Vector(VectorOp::RecipEstimate) => estimate("rcp"),
            Operation::Vector(VectorOp::RsqrtEstimate) => estimate("rsqrt"),
            _ => return None,
        }))
    }

    fn x86_integer(&mut self, op: ScalarOp, register: Register) -> Option<Native> {
        let Register { ty, bits, letter, .. } = register;
        let (prim, name) = (ty.prim(), self.ty(ty));
        let (sign, unsigned) = if prim.is_signed() { ("s", "") } else { ("u", "u") };
        let simple = |stem: &str, args: &str| match (bits, letter) {
            (512, _) | (_, 'q') => (self.isa == Isa::Avx512)
                .then(|| format!("return ({name})__builtin_ia32_{stem}{letter}{bits}_mask({args}, a, -1);")),
            _ => Some(format!("return ({name})__builtin_ia32_{stem}{letter}{bits}({args});")),
        };
        match (op, letter) {
            (ScalarOp::Min | ScalarOp::Max, _) => {
                simple(&format!("p{}{sign}", op.name()), "a, b").map(Native::GccOnly)
            }
            (ScalarOp::Abs, _) if prim.is_signed() => simple("pabs", "a").map(Native::GccOnly),
            (ScalarOp::MulHigh, 'w') => Some(Native::Each {
                gcc: simple(&format!("pmulh{unsigned}"), "a, b")?,
                clang: format!("return ({name})__builtin_ia32_pmulh{unsigned}w{bits}(a, b);"),
            }),
            (ScalarOp::MulHigh, 'd') => {
                let wide = self.ty(Type::Vector { prim: Prim::U64, lanes: ty.lanes() / 2 });
                let pattern: Vec<_> = (0..ty.lanes()).map(|lane| lane + lane % 2 * ty.lanes()).collect();
                let merged = self.shuffle(
                    ty,
                    ty,
                    [&format!("({name})(even >> 32)"), &format!("({name})odd")],
                    &pattern,
                );
                let body = |suffix: &str, rest: &str| {
                    let multiply = format!("({wide})__builtin_ia32_pmul{unsigned}dq{bits}{suffix}");
                    format!(
                        "{wide} even = {multiply}(a, b{rest});\n\
                         {wide} odd = {multiply}(({wide})a >> 32, ({wide})b >> 32{rest});\n\
                         return {merged};"
                    )
                };
                Some(match bits {
                    512 => Native::Each { gcc: body("_mask", ", a, -1"), clang: body("", "") },
                    _ => Native::Both(body("", "")),
                })
            }
            _ => None,
        }
    }

    /// GCC splits a conversion that changes the size of a vector into halves, or even into lanes.
    fn x86_cast(&mut self, from: Type, to: Type) -> Option<Native> {
        let name = self.ty(to);
        if from.prim().is_int() && to.prim().is_int() && bytes(to) < bytes(from) {
            let bits = self.register(from)?.bits;
            let ratio = (bytes(from) / bytes(to)) as u16;
            let pieces = Type::Vector { prim: to.prim(), lanes: from.lanes() * ratio };
            let split = format!("({})a", self.ty(pieces));
            let low: Vec<_> = (0..to.lanes()).map(|lane| lane * ratio).collect();
            // One instruction does this on AVX-512, and GCC finds it.
            return (bits < 512).then(|| {
                Native::GccOnly(format!("return {};", self.shuffle(pieces, to, [&split, &split], &low)))
            });
        }
        let Register { bits, letter, suffix, .. } = self.register(to).filter(|_| bytes(to) > bytes(from))?;
        let source =
            Type::Vector { prim: from.prim(), lanes: from.lanes().max(16 / from.prim().bytes() as u16) };
        let padded = match bytes(from) {
            16.. => "a".into(),
            size => {
                let (word, words) = (Type::Mask { bits: 8 * size as u8, lanes: 1 }.lane(), 16 / size as u16);
                let words = self.ty(Type::Vector { prim: word, lanes: words });
                format!("({})({words}){{({})a}}", self.ty(source), self.prim(word))
            }
        };
        let rest = if bits == 512 { format!(", ({name}){{0}}, -1") } else { String::new() };
        let masked = if bits == 512 { "_mask" } else { "" };
        let call = match (from.prim(), to.prim()) {
            (Prim::I32, Prim::F64) => format!("cvtdq2pd{suffix}{masked}({padded}{rest})"),
            (Prim::F32, Prim::F64) if bits < 512 => format!("cvtps2pd{suffix}({padded})"),
            (narrow, wide) if narrow.is_int() && wide.is_int() => {
                let (sign, from) =
                    (if narrow.is_signed() { 's' } else { 'z' }, self.register(source)?.letter);
                format!("pmov{sign}x{from}{letter}{bits}{masked}({padded}{rest})")
            }
            _ => return None,
        };
        Some(Native::GccOnly(format!("return ({name})__builtin_ia32_{call};")))
    }

    fn x86_select(&mut self, register: Register) -> Option<Native> {
        let Register { ty, bits, float, suffix, .. } = register;
        // GCC makes one instruction of this, but two of the same with `|`.
        if self.isa == Isa::Avx512 {
            let (name, mask) = (self.ty(ty), self.ty(ty.mask()));
            return Some(Native::GccOnly(format!("return ({name})((a & ({mask})b) ^ (~a & ({mask})c));")));
        }
        let (builtin, view) = match ty.lane().bits() {
            8 | 16 => (format!("pblendvb{bits}"), Type::Vector { prim: Prim::I8, lanes: bytes(ty) as u16 }),
            _ => (format!("blendv{float}{suffix}"), as_floats(ty)),
        };
        let (name, view) = (self.ty(ty), self.ty(view));
        Some(Native::GccOnly(format!(
            "return ({name})__builtin_ia32_{builtin}(({view})c, ({view})b, ({view})a);"
        )))
    }

    /// An insertion takes its half straight from memory and leaves the shuffle unit free, but GCC would shuffle.
    fn x86_join(&mut self, Register { ty, bits, .. }: Register) -> Option<Native> {
        let mut floats = |prim, lanes| self.ty(Type::Vector { prim, lanes });
        let call = match bits {
            256 => {
                let half = floats(Prim::F32, 4);
                format!("vinsertf128_ps256(__builtin_ia32_ps256_ps(({half})a), ({half})b, 1)")
            }
            512 => {
                let (half, whole) = (floats(Prim::F64, 4), floats(Prim::F64, 8));
                format!(
                    "insertf64x4_mask(__builtin_ia32_pd512_256pd(({half})a), ({half})b, 1, ({whole}){{0}}, -1)"
                )
            }
            _ => return None,
        };
        Some(Native::GccOnly(format!("return ({})__builtin_ia32_{call};", self.ty(ty))))
    }

    fn x86_masks(&mut self, instance: Instance, register: Register) -> Option<Native> {
        let Register { ty, bits, letter, mode, float, suffix } = register;
        let (name, lane_bits) = (self.ty(ty), ty.lane().bits());
        let bytewise = format!("(unsigned)__builtin_ia32_pmovmskb{bits}(a)");
        let value = match instance.operation {
            Operation::Vector(VectorOp::Pack) if lane_bits < 32 => return None,
            Operation::Vector(VectorOp::Pack) if self.isa == Isa::Avx512 => {
                let ints = self.ty(ty.mask());
                format!("({name})__builtin_ia32_compress{mode}{bits}_mask(({ints})a, ({ints})a, b)")
            }
            Operation::Vector(VectorOp::Pack) => return Some(Native::Both(self.pack_by_table(register))),
            Operation::Vector(VectorOp::Any) if bits == 512 || lane_bits != 16 => {
                format!("{} != 0", self.summary(VectorOp::Bits, ty, "a"))
            }
            Operation::Vector(VectorOp::Any) => format!("{bytewise} != 0"),
            _ if bits == 512 => format!("__builtin_ia32_cvt{letter}2mask512(a)"),
            _ if lane_bits == 8 => bytewise,
            _ if lane_bits == 16 => format!("__builtin_ia32_pext_si({bytewise}, 0x55555555)"),
            _ => format!("(unsigned)__builtin_ia32_movmsk{float}{suffix}(({})a)", self.ty(as_floats(ty))),
        };
        Some(Native::Both(format!("return {value};")))
    }

    /// Entry `b` of the table holds, in one hexadecimal digit for each 32-bit word of the result,
    /// the position of its source. The permutation ignores the digits above it.
    fn pack_by_table(&mut self, register: Register) -> String {
        let Register { ty, bits, .. } = register;
        let (lanes, words) = (u32::from(ty.lanes()), bits as u32 / 32);
        let entries = (0..1 << lanes).map(|keep: u32| {
            let kept = (0..words).filter(|word| keep >> (word * lanes / words) & 1 == 1);
            format!("{:#x}", kept.rev().fold(0, |digits, word| digits << 4 | word))
        });
        let (order, floats) = (
            Type::Vector { prim: Prim::U32, lanes: words as u16 },
            Type::Vector { prim: Prim::F32, lanes: words as u16 },
        );
        let (entry, shifts) = (self.broadcast(order, "table[b]"), commas((0..words).map(|word| 4 * word)));
        let permute = if bits == 256 { "permvarsf256" } else { "vpermilvarps" };
        format!(
            "static const unsigned table[] = {{{}}};\nreturn ({})__builtin_ia32_{permute}(({})a, {entry} >> ({}){{{shifts}}});",
            commas(entries),
            self.ty(ty),
            self.ty(floats),
            self.ty(order),
        )
    }

    fn x86_memory(&mut self, operation: Operation, register: Register) -> Option<Native> {
        let Register { ty, bits, letter, mode, suffix, .. } = register;
        let (name, ints) = (self.ty(ty), self.ty(ty.mask()));
        let loads = operation == Operation::Vector(VectorOp::Load);
        Some(Native::Both(match operation {
            Operation::Stream => {
                return Some(Native::Each {
                    gcc: format!("__builtin_ia32_movntdq{suffix}((void *)a, ({ints})b);"),
                    clang: format!("__builtin_nontemporal_store(b, ({name} *)a);"),
                });
            }
            _ if self.isa == Isa::Avx512 && loads => {
                let mask = self.summary(VectorOp::Bits, ty, "b");
                format!(
                    "return ({name})__builtin_ia32_loaddqu{mode}{bits}_mask((void *)a, ({ints}){{0}}, {mask});"
                )
            }
            _ if self.isa == Isa::Avx512 => {
                let mask = self.summary(VectorOp::Bits, ty, "c");
                format!("__builtin_ia32_storedqu{mode}{bits}_mask((void *)a, ({ints})b, {mask});")
            }
            _ if ty.lane().bits() < 32 => return None,
            _ if loads => format!("return ({name})__builtin_ia32_maskload{letter}{suffix}((void *)a, b);"),
            // The instruction is slow on AMD's cores.
            _ => self.store_unless_partial(
                ty,
                &format!("__builtin_ia32_maskstore{letter}{suffix}((void *)a, c, ({ints})b);"),
            ),
        }))
    }

    /// The one place that chooses between the gather instruction and scalar loads.
    ///
    /// With AVX-512 and eight lanes or more, the instruction keeps more cache misses in flight than loads and
    /// inserts do. Many processors that stop at AVX2 run it as microcode. There, and for fewer lanes, it serves
    /// only to spare a branch for each lane of a mask.
    fn x86_gather(&mut self, instance: Instance, register: Register) -> Option<Native> {
        let Register { ty, letter, mode, .. } = register;
        let (index, is_masked) = (self.register(instance.params[1])?, instance.params.len() == 3);
        let bits = register.bits.max(index.bits);
        if ty.lane().bits() < 32 || (ty.lanes() < 8 && !is_masked) {
            return None;
        }
        if self.isa == Isa::Avx2 && !is_masked {
            return Some(Native::Both(self.gather_in_pairs(ty)));
        }
        let (name, ints, scale) = (self.ty(ty), self.ty(ty.mask()), ty.lane().bytes());
        let mask = match (bits, is_masked) {
            (512, true) => self.summary(VectorOp::Bits, ty, "c"),
            (512, false) => "-1".into(),
            (_, true) => "c".into(),
            (_, false) => format!("~({ints}){{0}}"),
        };
        let call = |builtin: String| {
            format!(
                "return ({name})__builtin_ia32_gather{builtin}(({ints}){{0}}, (void *)a, b, {mask}, {scale});"
            )
        };
        let (index_mode, lanes) = (index.mode, ty.lanes());
        let narrows = index.bits > register.bits;
        Some(match bits {
            512 => Native::Both(call(format!("{index_mode}v{}{mode}", if narrows { 16 } else { lanes }))),
            _ => Native::Each {
                gcc: call(format!("{index_mode}v{lanes}{mode}{}", if narrows { "256" } else { "" })),
                clang: call(format!("{}_{letter}{}", index.letter, if bits == 256 { "256" } else { "" })),
            },
        })
    }

    /// Scalar loads at 32-bit indices, which leave their vector two at a time.
    fn gather_in_pairs(&mut self, ty: Type) -> String {
        let lanes = ty.lanes() / 2;
        let (name, pairs) = (self.ty(ty), self.ty(Type::Vector { prim: Prim::I64, lanes }));
        let indices = (0..lanes).flat_map(|pair| [format!("(i32)w[{pair}]"), format!("(w[{pair}] >> 32)")]);
        let loads = commas(indices.map(|index| self.indexed(ty, &index)));
        format!("{pairs} w = ({pairs})b;\nreturn ({name}){{{loads}}};")
    }
}

/// The vector of floats with the same lanes as one of 32 or 64-bit values.
fn as_floats(ty: Type) -> Type {
    ty.with_lane(if ty.lane().bits() == 64 { Prim::F64 } else { Prim::F32 })
}
