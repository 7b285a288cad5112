//! Edits that often leave a program valid. Changing bytes nearly always breaks it, and so reaches
//! nothing past the verifier.

use fastrand::Rng;
use kenaz::ir::text::parse;
use kenaz::ir::{Prim, ScalarOp};
use kenaz_testing::random::Case;

use crate::tokens::{self, Token, statements, words};

/// How often one kind of edit is tried at other places.
const ATTEMPTS: usize = 24;

type Edit = fn(&mut Editor) -> Option<()>;

const EDITS: &[Edit] = &[
    Editor::change_operand,
    Editor::change_operand,
    Editor::change_to_a_constant,
    Editor::change_operation,
    Editor::change_word,
    Editor::change_type,
    Editor::remove_statement,
    Editor::add_statement,
    Editor::add_statement,
    Editor::wrap_statement,
    Editor::wrap_statement,
    Editor::return_more,
];

/// A text that `is_wanted`: a few edits away from a program, or now and then a random program.
pub fn mutate(bytes: &[u8], seed: u32, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
    let mut rng = Rng::with_seed(seed.into());
    if rng.u8(..24) == 0 {
        let generate = rng.choice([Case::generate, Case::generate, Case::nested, Case::stencil_pipeline])?;
        return Some(tokens::text(&tokens::of_program(&generate(seed.into(), rng.usize(1..4)).program)));
    }
    let mut changed = None::<String>;
    for _ in 0..rng.usize(2..5) {
        let Ok(program) = parse(changed.as_deref().or(str::from_utf8(bytes).ok())?) else { break };
        let (tokens, edit) = (tokens::of_program(&program), rng.choice(EDITS)?);
        let attempt = |_| {
            let mut editor = Editor { tokens: tokens.clone(), rng: rng.fork() };
            edit(&mut editor).map(|()| tokens::text(&editor.tokens)).filter(|text| is_wanted(text))
        };
        changed = (0..ATTEMPTS).find_map(attempt).or(changed);
    }
    changed
}

/// Words that may take each other's places.
const FAMILIES: &[&[&str]] = &[
    &["left", "right"],
    &["inclusive", "exclusive"],
    &["one_wins", "distinct"],
    &["host", "foreign", ""],
    &["commutative", ""],
    &["true", "false"],
    &["cast", "bitcast"],
];

/// Code that binds `%R`. Each other capital is a variable from before it: see [`Editor::fill`].
const STATEMENTS: &[&str] = &[
    "%R = index A[I]",
    "%R = index A[I, J]",
    "%R = update A[I] with X",
    "%row = index A[J] %R = update A[I] with %row",
    "%R = update_slice A[I] with C",
    "%R = reshape A to [I]",
    "%R = reshape A to [I, J]",
    "%R = unspecified [I]i64",
    "%R = constant<i64> [0, 1, 1, 3]",
    "%R = map [I] |%i| { yield X }",
    "%R = map [I, J] |%i, %j| { %k = sub(%i, %j) yield %k }",
    "%R = map [I] |%i| { %x = index A[%i] yield %x }",
    "%R = map [I] |%i| { %k = step_mirror(%i, J, I) %x = index A[%k] yield %x }",
    "%R = map [I, J] |%i, %j| { %x = index A[%j, %i] yield %x }",
    "%R = reduce(V) from (0) |%a, %b| { %c = add(%a, %b) yield %c }",
    "%row = index A[0] %R = reduce(A) from (%row) |%a, %b| { yield %b }",
    "%row = index A[0] %all, %R = scan(A) right exclusive from (%row) |%a, %b| { yield %a }",
    "%all, %R = scan(V) left inclusive from (0) |%a, %b| { %c = xor(%a, %b) yield %c }",
    "%R = reduce_segments(V) offsets W count I from (0) |%a, %b| { %c = add(%a, %b) yield %c }",
    "%flags = map [I] |%i| { %c = lt(%i, J) yield %c } %count, %R = filter(A) keep %flags",
    "%R = scatter(A) at (V) into (C) one_wins",
    "%R = scatter(V) at (W) into (V) combine from (0) |%a, %b| { %c = add(%a, %b) yield %c }",
    "%R = if B { yield X } else { yield Y }",
    "%R, %other = for I from (X, Y) |%i, %a, %b| { yield %b, %a }",
    "%R = while from (I) |%a| { %c = lt(%a, J) yield %c } do |%a| { %b = add(%a, 1) yield %b }",
    "%R = select(B, X, Y)",
    "%R = cast<i64>(X)",
    "%R = add(I, J)",
    "%R = lt(I, J) check %R else assertion \"{}\" (I)",
    "%R = not(I) print \"{}\" (X)",
];

/// What goes before and after a statement that binds `%S`, so that the whole binds `%R`.
const WRAPPERS: &[[&str; 2]] = &[
    ["%R = if B {", "yield %S } else { yield X }"],
    ["%R = for I from (X) |%i, %state| {", "yield %S }"],
    ["%all = map [I] |%i| {", "yield %S } %R = index %all[J]"],
    ["%all = map [3] |%i| {", "yield %S } %R = index %all[1]"],
    ["%all = map [2, I] |%i, %j| {", "yield %S } %R = index %all[1, 0]"],
    ["%all = map [I] |%i| { yield X } %R = reduce(%all) from (X) |%state, %next| {", "yield %S }"],
];

struct Editor {
    tokens: Vec<Token>,
    rng: Rng,
}

impl Editor {
    fn change_operand(&mut self) -> Option<()> {
        let position = self.find(is_operand)?;
        let old = self.type_of(&self.tokens[position].text).filter(|_| self.rng.u8(..4) > 0);
        self.tokens[position] = self.variable(position, |ty| old.as_ref().is_none_or(|old| old == ty))?;
        Some(())
    }

    fn change_to_a_constant(&mut self) -> Option<()> {
        let position = self.find(is_operand)?;
        let (name, _) = self.type_of(&self.tokens[position].text)?;
        let prim = Prim::ALL.iter().find(|prim| prim.name() == name)?;
        let text = match prim.int_range().filter(|_| prim.is_int()) {
            Some((least, greatest)) => {
                let values =
                    [0, 0, 1, 1, 2, 3, -1, -2, 16, 64, 1 << 31, 1 << 32, least, greatest, greatest - 1];
                format!("{}{prim}", self.rng.choice(values)?)
            }
            None if prim.is_float() => {
                format!("{}{prim}", self.rng.choice(["0.0", "-0.0", "1.0", "1e30", "inf_", "nan_"])?)
            }
            None => self.rng.bool().to_string(),
        };
        self.tokens[position] = Token::from(&*text);
        Some(())
    }

    fn change_operation(&mut self) -> Option<()> {
        let named = |name: &str| ScalarOp::all().find(|op| op.name() == name);
        let position =
            self.find(|token| token.text.starts_with(char::is_alphabetic) && named(&token.text).is_some())?;
        let arity = named(&self.tokens[position].text)?.arity();
        let others: Vec<_> = ScalarOp::all().filter(|op| op.arity() == arity).collect();
        self.tokens[position] = self.rng.choice(others)?.name().into();
        Some(())
    }

    fn change_word(&mut self) -> Option<()> {
        let family = *self.rng.choice(FAMILIES)?;
        let position = self.find(|token| family.contains(&&*token.text))?;
        self.tokens[position] = (*self.rng.choice(family)?).into();
        Some(())
    }

    /// Gives another type to all that has one.
    fn change_type(&mut self) -> Option<()> {
        let position = self.find(|token| Prim::ALL.iter().any(|prim| prim.name() == token.text))?;
        let (old, new) = (self.tokens[position].text.clone(), self.rng.choice(Prim::ALL)?);
        for token in &mut self.tokens {
            let stem = token
                .text
                .strip_suffix(&old)
                .or((old == "f64" && token.text.contains('.')).then_some(&token.text));
            if let Some(stem) = stem {
                let stem = if new.is_float() { stem } else { stem.split('.').next()? };
                token.text = format!("{stem}{new}");
            }
        }
        Some(())
    }

    /// Another variable takes the place of its result.
    fn remove_statement(&mut self) -> Option<()> {
        let range = self.rng.choice(statements(&self.tokens))?;
        let (start, old) = (range.start, self.tokens.drain(range).next()?);
        if let Some(ty) = &old.binds {
            let new = self.variable(start, |found| found == ty)?;
            self.tokens
                .iter_mut()
                .filter(|token| token.text == old.text)
                .for_each(|token| *token = new.clone());
        }
        Some(())
    }

    fn add_statement(&mut self) -> Option<()> {
        let (position, template) =
            (self.rng.choice(statements(&self.tokens))?.end, self.rng.choice(STATEMENTS)?);
        if self.rng.bool() {
            let later: Vec<_> =
                (position..self.tokens.len()).filter(|&at| is_operand(&self.tokens[at])).take(8).collect();
            self.tokens[self.rng.choice(later)?] = "%R".into();
        } else {
            self.give("%R".into())?;
        }
        let new = self.fill(position, template)?;
        self.tokens.splice(position..position, new);
        Some(())
    }

    fn wrap_statement(&mut self) -> Option<()> {
        let (range, [before, after]) =
            (self.rng.choice(statements(&self.tokens))?, self.rng.choice(WRAPPERS)?);
        let result = std::mem::replace(&mut self.tokens[range.start], "%S".into());
        let ty = result.binds?;
        let like_result = self.variable(range.start, |found| *found == ty);
        // One of its operands follows the new body's parameter, or the statement would only be hoisted again.
        let operands: Vec<_> = range.clone().skip(1).filter(|&at| is_operand(&self.tokens[at])).collect();
        if let Some(operand) = self.rng.choice(operands) {
            self.tokens[operand] = (*self.rng.choice(&["%i", "%state"])?).into();
        }
        let [before, after] = [before, after].map(|half| {
            let half = half.replace("%R", &result.text);
            self.fill(
                range.start,
                &like_result.as_ref().map_or(half.clone(), |like| half.replace('X', &like.text)),
            )
        });
        self.tokens.splice(range.end..range.end, after?);
        self.tokens.splice(range.start..range.start, before?);
        Some(())
    }

    fn return_more(&mut self) -> Option<()> {
        let variable = self.variable(self.tokens.len(), |_| true)?;
        self.give(variable)
    }

    /// Adds a result to the entry point.
    fn give(&mut self, result: Token) -> Option<()> {
        let position = self.tokens.iter().rposition(|token| token.text == "yield")? + 1;
        self.tokens.splice(position..position, [result, ",".into()]);
        Some(())
    }

    /// The tokens of a template, with a variable from before `position` for each capital.
    fn fill(&mut self, position: usize, template: &str) -> Option<Vec<Token>> {
        let mut tokens: Vec<Token> = words(template).into_iter().map(Token::from).collect();
        while let Some(hole) = tokens.iter().find(|token| token.text.starts_with(char::is_uppercase)) {
            let hole = hole.text.clone();
            let variable = self.variable(position, |(prim, rank)| match &*hole {
                "I" | "J" => prim == "i64" && *rank == 0,
                "B" => prim == "bool" && *rank == 0,
                "V" | "W" => prim == "i64" && *rank == 1,
                "A" | "C" => *rank > 0,
                _ => true,
            })?;
            tokens.iter_mut().filter(|token| token.text == hole).for_each(|token| *token = variable.clone());
        }
        Some(tokens)
    }

    /// A variable that is bound before `position`, more likely a near one. It may be out of scope there.
    fn variable(&mut self, position: usize, fits: impl Fn(&(String, usize)) -> bool) -> Option<Token> {
        let binders: Vec<_> = self.tokens[..position]
            .iter()
            .rev()
            .filter(|token| token.binds.as_ref().is_some_and(&fits))
            .collect();
        let reach = self.rng.choice([4, binders.len()])?;
        Some(self.rng.choice(&binders[..reach.min(binders.len())])?.text.as_str().into())
    }

    fn type_of(&self, operand: &str) -> Option<(String, usize)> {
        if operand.starts_with('%') {
            return self.tokens.iter().find(|token| token.text == operand)?.binds.clone();
        }
        let suffix = Prim::ALL.iter().map(|prim| prim.name()).find(|name| operand.ends_with(name));
        Some((suffix.unwrap_or(if operand.contains('.') { "f64" } else { "i64" }).to_owned(), 0))
    }

    fn find(&mut self, test: impl Fn(&Token) -> bool) -> Option<usize> {
        let positions: Vec<_> =
            (0..self.tokens.len()).filter(|&position| test(&self.tokens[position])).collect();
        self.rng.choice(positions)
    }
}

fn is_operand(token: &Token) -> bool {
    let start = token.text.trim_start_matches('-');
    token.binds.is_none() && start.starts_with(|c: char| c == '%' || c.is_ascii_digit())
}
