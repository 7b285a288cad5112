//! The WGSL that the user supplies for foreign functions.
//!
//! The functions that a source declares get a prefix. Otherwise one named `min` would replace the
//! built-in for the whole module, and two sources could not have helpers of the same name.

use indexmap::IndexSet;
use kenaz_imp::{Block, Callee, Instr, Program, for_each_stmt};
use rustc_hash::{FxHashMap, FxHashSet};

use super::WgslFunction;
use super::library::is_name_part;

pub(super) struct Foreign {
    /// The sources that the kernel needs.
    pub(super) code: String,
    entries: FxHashMap<usize, String>,
}

impl Foreign {
    pub(super) fn new(program: &Program, body: Block, functions: &[WgslFunction]) -> Self {
        let (mut sources, mut entries) = (IndexSet::new(), FxHashMap::default());
        for_each_stmt(body, &mut |stmt| {
            if let Instr::Call { callee: Callee::Foreign(position), .. } = stmt.instr {
                let name = &program.foreign[position].name;
                let wgsl = functions.iter().find(|wgsl| wgsl.name == *name).expect("the limits are checked");
                let (number, _) = sources.insert_full(&*wgsl.source);
                entries.insert(position, format!("foreign{number}_{}", wgsl.entry));
            }
        });
        let code = sources.iter().enumerate().map(|(number, source)| with_prefix(source, number) + "\n\n");
        Self { code: code.collect(), entries }
    }

    /// The name in the module of an entry of [`Program::foreign`].
    pub(super) fn entry(&self, position: usize) -> &str {
        &self.entries[&position]
    }
}

fn with_prefix(source: &str, number: usize) -> String {
    let tokens = tokens(source.trim());
    let next = |k: usize| tokens[k + 1..].iter().copied().find(|token| !is_blank(token));
    let declared: FxHashSet<_> = (0..tokens.len()).filter(|&k| tokens[k] == "fn").filter_map(next).collect();
    let renamed = tokens.iter().enumerate().map(|(k, &token)| {
        if declared.contains(token) && next(k) == Some("(") {
            format!("foreign{number}_{token}")
        } else {
            token.into()
        }
    });
    renamed.collect()
}

fn is_blank(token: &str) -> bool {
    token.trim().is_empty() || token.starts_with("//") || token.starts_with("/*")
}

/// Names, comments and single characters, which together are the whole text.
fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let length = if text.starts_with("//") {
            text.find('\n')
        } else if text.starts_with("/*") {
            text.find("*/").map(|end| end + 2)
        } else if is_name_part(first) {
            text.find(|c| !is_name_part(c))
        } else {
            Some(first.len_utf8())
        };
        let token;
        (token, text) = text.split_at(length.unwrap_or(text.len()));
        tokens.push(token);
    }
    tokens
}
