//! Code that seldom runs, which the emitters move out of the way.

use kenaz_imp::{Block, Instr};

/// Whether a block fails, or does nothing but decide whether to.
pub(crate) fn is_cold(block: Block) -> bool {
    let Some((last, rest)) = block.split_last() else { return false };
    match last.instr {
        Instr::Fail(..) => true,
        Instr::If { yes, no: [], .. } => {
            rest.iter().all(|stmt| matches!(stmt.instr, Instr::Let(..))) && is_cold(yes)
        }
        _ => false,
    }
}
