//! Small cases of faults that random programs have found, where a pass-test file cannot show them.

use kenaz_codegen_cpu::{CpuTarget, Isa};
use kenaz_ir::text::parse_verified;
use kenaz_passes::Options;
use kenaz_runtime::{Arg, Config, Element, Executable, Returned, Tier, View};

#[test]
fn cranelift_compares_unaligned_floats_without_avx() {
    fn compare<T: Element + From<i8> + PartialOrd>() {
        let text = format!(
            "kenaz 1 source
            fn main(%xs: [?%n]{0}) {{
              %flags = map [%n] |%i| {{ %x = index %xs[%i]  %flag = le(-2.0{0}, %x)  yield %flag }}
              yield %flags
            }}",
            T::PRIM
        );
        let mut config = Config::default();
        (config.tier, config.cpu) = (Some(Tier::Cranelift), CpuTarget::new(Isa::Portable));
        let program = parse_verified("compare", &text).unwrap();
        let code = Executable::compile(program.verify().unwrap(), &Options::default(), &[], &config).unwrap();
        let all: Vec<T> = (-20..20).map(T::from).collect();
        for xs in [&all[..], &all[1..]] {
            let mut flags = Vec::new();
            let mut receive = |result| match result {
                Returned::Array(array) => flags = array.into_elements::<bool>().to_vec(),
                other => panic!("{other:?}"),
            };
            code.call(&mut [Arg::Lent(View::new(xs, &[xs.len()]))], &mut [], &mut receive).unwrap();
            assert_eq!(flags, xs.iter().map(|&x| T::from(-2) <= x).collect::<Vec<_>>());
        }
    }
    compare::<f32>();
    compare::<f64>();
}
