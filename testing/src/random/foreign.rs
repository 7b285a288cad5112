//! Native implementations of a case's foreign functions.

use kenaz_ir::{Linkage, Program};
use kenaz_runtime::{Arg, Foreign};

use super::interpreted;

/// One for each foreign function, which interprets its fallback.
pub(super) fn implementations(program: &Program) -> Vec<Foreign> {
    let functions = program.functions.iter().enumerate();
    let foreign = functions.filter(|(_, function)| function.linkage == Linkage::Foreign);
    let implement = |position: usize, name: &str| {
        let mut program = program.clone();
        program.functions.truncate(position + 1);
        program.functions[position].linkage = Linkage::Inline;
        Foreign::new(name, move |args, give| {
            let inputs = args.iter().map(Arg::to_value).collect::<Result<Vec<_>, _>>()?;
            for result in interpreted(&program, &inputs)? {
                give(Arg::from_value(&result)?);
            }
            Ok(())
        })
    };
    foreign.map(|(position, function)| implement(position, &function.name)).collect()
}
