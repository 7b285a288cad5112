//! Operations on vectors, in the vector extensions that GCC and Clang share.

use std::cmp::Ordering;
use std::iter;

use kenaz_imp::{Type, VectorOp};
use kenaz_ir::{Prim, Scalar, ScalarOp};

use super::expr::{Instance, Operation, infix};
use super::unit::{Unit, bytes, commas};

impl Unit {
    /// The operation as an expression, if C has one that compiles well.
    pub(super) fn vector_inline(&mut self, instance: Instance, args: &[&str]) -> Option<String> {
        use ScalarOp::*;
        let (ty, from, a) = (instance.result?, instance.params[0], args[0]);
        let name = self.ty(ty);
        Some(match instance.operation {
            Operation::Op(Neg) => format!("(-{a})"),
            Operation::Op(Not) => format!("(~{a})"),
            Operation::Op(op) if op.divides(ty.prim()) => return None,
            Operation::Op(op @ (Shl | Shr)) => {
                format!("({a} {} ({} & {}))", infix(op)?, args[1], ty.lane().bits() - 1)
            }
            Operation::Op(op) if op.is_comparison() => format!("({name})({a} {} {})", infix(op)?, args[1]),
            Operation::Op(Bitcast(_)) | Operation::Vector(VectorOp::Reinterpret) => format!("({name}){a}"),
            Operation::Op(Cast(to)) if to.is_int() && from.prim().is_int() && bytes(from) == bytes(ty) => {
                format!("({name}){a}")
            }
            Operation::Op(op) => format!("({a} {} {})", infix(op)?, args[1]),
            Operation::Vector(VectorOp::Broadcast) => self.broadcast(ty, a),
            Operation::Vector(VectorOp::Build) => format!("(({name}){{{}}})", commas(args)),
            Operation::Vector(VectorOp::Extract(lane)) => format!("({a})[{lane}]"),
            Operation::Vector(VectorOp::Shuffle(pattern)) => self.shuffle(from, ty, [a, args[1]], pattern),
            Operation::Vector(VectorOp::Load) if args.len() == 1 => {
                format!("(*({} *){a})", self.unaligned(ty))
            }
            _ => return None,
        })
    }

    /// It is a macro so that a constant is one from the start, which saves compile time.
    pub(super) fn broadcast(&mut self, ty: Type, scalar: &str) -> String {
        let name = format!("broadcast_{ty}");
        self.once(&name, |unit| {
            let lane = if matches!(ty, Type::Mask { .. }) { "-(a)" } else { "a" };
            format!(
                "#define {name}(a) (({}){{{}}})",
                unit.ty(ty),
                commas(iter::repeat_n(lane, ty.lanes().into()))
            )
        });
        format!("{name}({scalar})")
    }

    /// Picks lanes of two vectors. Before its release 12, GCC has only a shuffle that keeps the length.
    pub(super) fn shuffle(&mut self, from: Type, to: Type, [a, b]: [&str; 2], pattern: &[u16]) -> String {
        let name = format!("shuffle_{from}_{to}");
        self.once(&name, |unit| {
            let longer = if to.lanes() > from.lanes() { to } else { from };
            let (source, result, order) = (unit.ty(from), unit.ty(to), unit.ty(longer.mask()));
            let same_length =
                |operands: &str| format!("__builtin_shuffle({operands}, ({order}){{__VA_ARGS__}})");
            let older = match to.lanes().cmp(&from.lanes()) {
                Ordering::Equal => format!("({result}){}", same_length("a, b")),
                Ordering::Less => {
                    format!("(union {{ {source} all; {result} low; }}){{{}}}.low", same_length("a, b"))
                }
                Ordering::Greater => {
                    let count = to.lanes() / from.lanes();
                    same_length(&format!(
                        "(union {{ {source} parts[{count}]; {result} all; }}){{{{a, b}}}}.all"
                    ))
                }
            };
            let define = format!("#define {name}(a, b, ...)");
            format!(
                "#if defined __clang__ || __GNUC__ >= 12\n\
                 {define} (({result})__builtin_shufflevector(a, b, __VA_ARGS__))\n\
                 #else\n{define} ({older})\n#endif"
            )
        });
        format!("{name}({a}, {b}, {})", commas(pattern))
    }

    /// The body of a helper for any machine.
    pub(super) fn portable_body(&mut self, instance: Instance) -> String {
        let ty = instance.ty();
        let (name, lanes) = (self.ty(ty), ty.lanes());
        let each = format!("for (int l = 0; l < {lanes}; l++)");
        match instance.operation {
            Operation::Op(op) => {
                self.portable_arithmetic(op, instance).unwrap_or_else(|| self.lane_by_lane(instance))
            }
            Operation::Vector(VectorOp::Lesser) => self.choose(ty, "a < b", "a", "b"),
            Operation::Vector(VectorOp::Greater) => self.choose(ty, "a > b", "a", "b"),
            Operation::Vector(VectorOp::Truncate) => format!("return __builtin_convertvector(a, {name});"),
            Operation::Vector(VectorOp::RecipEstimate) if !self.is_x86() => "return 1 / a;".into(),
            Operation::Vector(VectorOp::Any) if bytes(ty) <= 8 => {
                let word = Type::Mask { bits: 8 * bytes(ty) as u8, lanes: 1 }.lane();
                format!("return ({})a != 0;", self.prim(word))
            }
            Operation::Vector(VectorOp::Any) => {
                let count = bytes(ty) / 8;
                let words = self.ty(Type::Vector { prim: Prim::U64, lanes: count as u16 });
                let all: Vec<_> = (0..count).map(|k| format!("w[{k}]")).collect();
                format!("{words} w = ({words})a;\nreturn ({}) != 0;", all.join(" | "))
            }
            Operation::Vector(VectorOp::Bits) => {
                format!("u64 r = 0;\n{each} r |= (u64)(a[l] & 1) << l;\nreturn r;")
            }
            Operation::Vector(VectorOp::Pack) => {
                format!("{name} r = a;\nint n = 0;\n{each} r[n] = a[l], n += b >> l & 1;\nreturn r;")
            }
            Operation::Vector(VectorOp::Load) => {
                let (all, row) = (self.all(ty, "b"), self.unaligned(ty));
                format!(
                    "if ({all}) return *({row} *)a;\n{name} r = {{0}};\n{each} if (b[l]) r[l] = a[l];\nreturn r;"
                )
            }
            Operation::Vector(VectorOp::Gather) if instance.params.len() == 2 => {
                format!(
                    "return ({name}){{{}}};",
                    commas((0..lanes).map(|lane| self.indexed(ty, &format!("b[{lane}]"))))
                )
            }
            Operation::Vector(VectorOp::Gather) => {
                format!("{name} r = {{0}};\n{each} if (c[l]) r[l] = {};\nreturn r;", self.indexed(ty, "b[l]"))
            }
            Operation::Join => {
                let all = Vec::from_iter(0..lanes);
                format!("return {};", self.shuffle(instance.params[0], ty, ["a", "b"], &all))
            }
            Operation::StoreMasked => {
                self.store_unless_partial(ty, &format!("{each} if (c[l]) a[l] = b[l];"))
            }
            Operation::Scatter => format!("{each} if (d[l]) {} = c[l];", self.indexed(ty, "b[l]")),
            Operation::Stream => format!("*({} *)a = b;", self.unaligned(ty)),
            Operation::Vector(_) | Operation::Copy => self.lane_by_lane(instance),
        }
    }

    fn portable_arithmetic(&mut self, op: ScalarOp, instance: Instance) -> Option<String> {
        use ScalarOp::*;
        let ty = instance.ty();
        let (prim, from) = (ty.lane(), instance.params[0].prim());
        let (name, unsigned_ty) = (self.ty(ty), ty.with_lane(prim.unsigned()));
        let unsigned = self.ty(unsigned_ty);
        let mut pattern = |bits: u64| self.constant(Scalar::from_bits(prim.unsigned(), bits));
        Some(match op {
            Select => {
                let mask = self.ty(ty.mask());
                format!("return ({name})((a & ({mask})b) | (~a & ({mask})c));")
            }
            Abs if prim.is_float() => {
                format!("return ({name})(({unsigned})a & {});", pattern((1 << (prim.bits() - 1)) - 1))
            }
            Abs if prim.is_signed() => self.choose(ty, "a < 0", "-a", "a"),
            Abs => "return a;".into(),
            Min | Max if prim.is_float() => {
                let pick = Operation::Vector(if op == Min { VectorOp::Lesser } else { VectorOp::Greater });
                let unless_nan = self.apply_at(pick, ty, &["a", "b"]);
                self.choose(ty, "b != b", "a", &unless_nan)
            }
            Min => self.choose(ty, "a < b", "a", "b"),
            Max => self.choose(ty, "a > b", "a", "b"),
            CountOnes => {
                let [pairs, nibbles, bytes] = [3, 5, 17].map(|divisor| pattern(u64::MAX / divisor));
                let sums: String =
                    (3..prim.bits().ilog2()).map(|k| format!("r += r >> {};\n", 1 << k)).collect();
                format!(
                    "{unsigned} r = ({unsigned})a;\nr -= r >> 1 & {pairs};\nr = (r & {nibbles}) + (r >> 2 & {nibbles});\n\
                     r = (r + (r >> 4)) & {bytes};\n{sums}return ({name})(r & 127);"
                )
            }
            LeadingZeros => {
                let smear: String =
                    (0..prim.bits().ilog2()).map(|k| format!("r |= r >> {};\n", 1 << k)).collect();
                let count = self.apply_at(Operation::Op(CountOnes), unsigned_ty, &["~r"]);
                format!("{unsigned} r = ({unsigned})a;\n{smear}return ({name}){count};")
            }
            TrailingZeros => {
                format!("return {};", self.apply_at(Operation::Op(CountOnes), ty, &["(~a & (a - 1))"]))
            }
            Cast(to) if to.is_float() || from.is_int() => {
                format!("return __builtin_convertvector(a, {name});")
            }
            _ => return None,
        })
    }

    /// The last resort: the scalar operation in each lane.
    fn lane_by_lane(&mut self, instance: Instance) -> String {
        let ty = instance.ty();
        let params: Vec<_> = instance.params.iter().map(|param| Type::Scalar(param.prim())).collect();
        let scalar = Instance { params: &params, result: Some(Type::Scalar(ty.prim())), ..instance };
        let value = self.apply(scalar, &["a[l]", "b[l]", "c[l]"][..params.len()]);
        format!(
            "{} r = {{0}};\nfor (int l = 0; l < {}; l++) r[l] = {value};\nreturn r;",
            self.ty(ty),
            ty.lanes()
        )
    }

    fn choose(&mut self, ty: Type, test: &str, yes: &str, no: &str) -> String {
        let mask = format!("({})({test})", self.ty(ty.mask()));
        let select = Instance {
            operation: Operation::Op(ScalarOp::Select),
            params: &[ty.mask(), ty, ty],
            result: Some(ty),
        };
        format!("return {};", self.apply(select, &[&mask, yes, no]))
    }

    /// Whether every lane of a mask is true.
    fn all(&mut self, ty: Type, mask: &str) -> String {
        format!("!{}", self.summary(VectorOp::Any, ty, &format!("~{mask}")))
    }

    /// [`VectorOp::Any`] or [`VectorOp::Bits`] of a mask for vectors of type `ty`.
    pub(super) fn summary(&mut self, op: VectorOp, ty: Type, mask: &str) -> String {
        let result = Some(Type::Scalar(if op == VectorOp::Any { Prim::Bool } else { Prim::U64 }));
        self.apply(Instance { operation: Operation::Vector(op), params: &[ty.mask()], result }, &[mask])
    }

    /// The body of a masked store, which is an ordinary one where the mask is full.
    pub(super) fn store_unless_partial(&mut self, ty: Type, partial: &str) -> String {
        format!("if ({}) *({} *)a = b;\nelse {partial}", self.all(ty, "c"), self.unaligned(ty))
    }

    /// The element at an index from `a`. The sum is of integers because `a` may be null.
    pub(super) fn indexed(&mut self, ty: Type, index: &str) -> String {
        format!("*({} *)((kz_word)a + {index} * sizeof *a)", self.prim(ty.lane()))
    }
}
