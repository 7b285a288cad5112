//! `kenaz explain`.

use clap::Args;
use kenaz::ir::Span;
use kenaz::ir::remark::Remark;
use serde_json::{Value, json};

use super::show::Subject;
use crate::error::Result;
use crate::output;

/// Say what was fused, stored, copied, vectorised or left sequential, and why
#[derive(Args)]
#[command(after_help = "Examples:\n  kenaz explain sum.kir\n  kenaz explain sum.kir --target gpu --json")]
pub(crate) struct Explain {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    subject: Subject,
}

impl Explain {
    pub(super) fn run(self) -> Result {
        let explanation = self.subject.inspect()?.explain();
        if !self.json {
            return output::print(explanation);
        }
        output::print_json(&json!({ "remarks": explanation.remarks().iter().map(remark).collect::<Value>() }))
    }
}

fn remark(remark: &Remark) -> Value {
    let related =
        remark.related.iter().map(|&(part, span)| json!({ "part": part, "source": position(span) }));
    json!({
        "source": position(remark.span),
        "outcome": remark.outcome.name(),
        "what": remark.what,
        "cause": remark.cause_name(),
        "because": remark.cause.as_ref().map(|cause| &cause.text),
        "related": related.collect::<Value>(),
        "advice": remark.advice,
        "conditions": remark.conditions,
    })
}

pub(super) fn position(span: Span) -> Value {
    if span == Span::UNKNOWN {
        Value::Null
    } else {
        json!({ "file": span.file, "line": span.line, "column": span.column })
    }
}
