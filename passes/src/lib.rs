//! The IR-to-IR passes of kenaz: simplification, fusion and memory.
