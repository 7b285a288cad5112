//! The parser: programs, functions, bodies and statements.
//!
//! It resolves names, infers the types that are left out, and stops at the limits on nesting and rank.
//! It leaves all else to the verifier, so a program whose types are all written parses even if they
//! are wrong.

mod binders;
mod ops;
mod tokens;
mod values;

use std::mem;

use rustc_hash::FxHashMap;

use self::binders::{Pattern, Scope};
use self::tokens::{Class, Token, Tokens};
use super::VERSION;
use super::keywords::linkage_word;
use crate::typing::result_types;
use crate::verify::{Limits, Operands};
use crate::{
    Atom, Body, Function, FunctionId, Linkage, Op, Prim, Program, Span, Stage, Stmt, Type, Value, VarId,
    stack,
};

/// Reads a program, which may yet fail to [verify](Program::verify). A statement with no written
/// span gets its position in the text, in the file `<text>`.
///
/// # Errors
/// At the first place where the text is malformed.
pub fn parse(text: &str) -> Result<Program, ParseError> {
    parse_named("<text>", text)
}

/// [`parse`], with the name of the file that the text came from.
///
/// # Errors
/// At the first place where the text is malformed.
pub fn parse_named(file: &str, text: &str) -> Result<Program, ParseError> {
    Parser::new(file, text).program()
}

/// [`parse_named`] for a program that must also verify. A broken rule is an error at the statement
/// in the text, whatever position that is given, and in the text's own names.
///
/// # Errors
/// At the first place where the text is malformed or breaks a rule.
pub fn parse_verified(file: &str, text: &str) -> Result<Program, ParseError> {
    let program = parse_named(file, text)?;
    if program.verify().is_ok() {
        return Ok(program);
    }
    let mut parser = Parser { keeps_written_spans: false, ..Parser::new(file, text) };
    let program = parser.program()?;
    let error = program.verify_with(Some(&parser.scope.names)).expect_err("spans break no rule");
    let message = format!("{} (rule `{}`)", error.detail, error.rule);
    if error.span != Span::UNKNOWN {
        return Err(ParseError { line: error.span.line, column: error.span.column, message });
    }
    let function = error.function.and_then(|name| parser.function_ids.get(&name));
    Err(parser.function_starts[function.map_or(0, |id| id.0)].error(message))
}

/// Reads a scalar, or an array such as `[[1, 2], [3, 4]]` or `empty[0][3]`. The sizes inside an
/// empty list are 0.
///
/// # Errors
/// If the text is malformed, or is a value of another type.
pub fn parse_value(text: &str, prim: Prim, rank: usize) -> Result<Value, ParseError> {
    parse_values(text, &[(prim, rank)]).map(|mut values| values.remove(0))
}

/// Reads values with commas between them, one for each scalar type and rank.
///
/// # Errors
/// If the text is malformed, or has other values than those types ask for.
pub fn parse_values(text: &str, types: &[(Prim, usize)]) -> Result<Vec<Value>, ParseError> {
    let mut tokens = Tokens::new(text);
    let mut values = Vec::new();
    for &(prim, rank) in types {
        if !values.is_empty() && !tokens.eat(",") {
            return Err(tokens.peek().is_not(&format!(
                "`,` and value {} of {}",
                values.len() + 1,
                types.len()
            )));
        }
        values.push(tokens.value(prim, rank)?);
    }
    tokens.expect_class(Class::End, "no further value")?;
    Ok(values)
}

/// Why a text cannot be read, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}:{column}: {message}")]
#[non_exhaustive]
pub struct ParseError {
    /// The line, from 1.
    pub line: u32,
    /// The column in characters, from 1.
    pub column: u32,
    /// What was expected there, or what is wrong.
    pub message: String,
}

type Parsed<T> = Result<T, ParseError>;

struct Parser<'t> {
    tokens: Tokens<'t>,
    scope: Scope<'t>,
    functions: Vec<Function>,
    function_ids: FxHashMap<String, FunctionId>,
    function_starts: Vec<Token<'t>>,
    file: &'static str,
    keeps_written_spans: bool,
    /// The number of bodies that are open.
    depth: usize,
}

impl<'t> Parser<'t> {
    fn new(file: &str, text: &'t str) -> Self {
        Self {
            tokens: Tokens::new(text),
            scope: Scope::new(),
            functions: Vec::new(),
            function_ids: FxHashMap::default(),
            function_starts: Vec::new(),
            file: Span::new(file, 0, 0).file,
            keeps_written_spans: true,
            depth: 0,
        }
    }

    fn program(&mut self) -> Parsed<Program> {
        let stage = self.header()?;
        self.scope.limits = Limits::at(stage);
        while self.functions.is_empty() || self.tokens.peek().class != Class::End {
            self.function()?;
        }
        Ok(Program {
            stage,
            vars: mem::take(&mut self.scope.vars),
            functions: mem::take(&mut self.functions),
        })
    }

    fn header(&mut self) -> Parsed<Stage> {
        if !self.tokens.eat("kenaz") {
            return Err(self.tokens.peek().is_not(&format!("a header such as `kenaz {VERSION} source`")));
        }
        if !self.tokens.eat(&VERSION.to_string()) {
            return Err(self.tokens.peek().is_not(&format!("version {VERSION} of the format")));
        }
        self.tokens.one_of(Stage::ALL, |stage| stage.name())
    }

    fn function(&mut self) -> Parsed<()> {
        self.function_starts.push(self.tokens.peek());
        let linkages = [Linkage::Inline, Linkage::Host, Linkage::Foreign];
        let linkage = linkages.into_iter().find(|&linkage| self.tokens.eat(linkage_word(linkage)));
        self.tokens.expect("fn")?;
        let name = self.function_name()?;
        let params = self.list("(", ")", Self::pattern)?;
        let body = self.body(&params, &[])?;
        self.function_ids.insert(name.clone(), FunctionId(self.functions.len()));
        self.functions.push(Function { name, linkage: linkage.unwrap_or(Linkage::Inline), body });
        Ok(())
    }

    fn function_name(&mut self) -> Parsed<String> {
        if self.tokens.peek().class == Class::String {
            return self.tokens.string();
        }
        Ok(self.tokens.expect_class(Class::Word, "the name of a function")?.text.to_owned())
    }

    /// A nested body. `usual` has the types of the parameters that are written without one.
    fn lambda(&mut self, usual: &[Type]) -> Parsed<Body> {
        let params = if self.tokens.at("|") { self.list("|", "|", Self::pattern)? } else { Vec::new() };
        stack::for_nesting(self.depth, || self.body(&params, usual))
    }

    fn body(&mut self, params: &[Pattern<'t>], usual: &[Type]) -> Parsed<Body> {
        let outer = self.scope.len();
        let mut body = Body { params: self.params(params, usual)?, ..Body::default() };
        self.open_block()?;
        while !self.tokens.at("yield") && !self.tokens.at("}") {
            self.stmt(&mut body.stmts)?;
        }
        body.results = self.close_block()?;
        self.scope.truncate(outer);
        Ok(body)
    }

    fn params(&mut self, params: &[Pattern<'t>], usual: &[Type]) -> Parsed<Vec<VarId>> {
        let declare = |(position, param): (usize, &Pattern<'t>)| {
            let usual = usual.get(position).map(|ty| (ty.prim, ty.shape.iter().copied().map(Some).collect()));
            self.scope.declare(param, usual)
        };
        params.iter().enumerate().map(declare).collect()
    }

    fn open_block(&mut self) -> Parsed<()> {
        self.scope.blame(self.tokens.peek(), self.scope.limits.check_nesting(self.depth))?;
        self.depth += 1;
        self.tokens.expect("{")
    }

    fn close_block(&mut self) -> Parsed<Vec<Atom>> {
        self.depth -= 1;
        self.tokens.eat("yield");
        self.items("}", Self::atom)
    }

    /// Its frame stays on the stack while bodies nest, so it leaves the work to others.
    fn stmt(&mut self, stmts: &mut Vec<Stmt>) -> Parsed<()> {
        let start = self.tokens.peek();
        let patterns =
            if start.class == Class::Variable { self.items("=", Self::pattern)? } else { Vec::new() };
        let name = self.tokens.peek();
        self.op(patterns.is_empty()).and_then(|op| {
            let results = self.results(&patterns, &op, name)?;
            let span = self.span(start)?;
            stmts.push(Stmt { results, op, span });
            Ok(())
        })
    }

    fn results(&mut self, patterns: &[Pattern<'t>], op: &Op, name: Token) -> Parsed<Vec<VarId>> {
        if patterns.iter().all(Pattern::has_type) {
            return patterns.iter().map(|pattern| self.scope.declare(pattern, None)).collect();
        }
        let (vars, callees) = (&self.scope.vars, &self.functions[..]);
        self.scope.blame(name, Operands { vars, callees, exact_sizes: false }.check(op))?;
        let types = result_types(op, vars, callees);
        if types.len() != patterns.len() {
            let (given, named) = (types.len(), patterns.len());
            return Err(name.error(format!("the number of results is {given}, not {named}")));
        }
        let mut results: Vec<VarId> = Vec::new();
        for (pattern, ty) in patterns.iter().zip(types) {
            let shape = ty.shape.iter().map(|size| size.known(&results)).collect();
            results.push(self.scope.declare(pattern, Some((ty.prim, shape)))?);
        }
        Ok(results)
    }

    fn span(&mut self, start: Token) -> Parsed<Span> {
        let written = if self.tokens.eat("@") { Some(self.written_span()?) } else { None };
        let own = Span { file: self.file, line: start.line, column: start.column };
        Ok(written.filter(|_| self.keeps_written_spans).unwrap_or(own))
    }

    fn written_span(&mut self) -> Parsed<Span> {
        if self.tokens.eat("unknown") {
            return Ok(Span::UNKNOWN);
        }
        let file = self.tokens.string()?;
        let mut number = |what| self.tokens.expect(":").and_then(|()| self.tokens.natural(what));
        Ok(Span::new(&file, number("a line number")?, number("a column number")?))
    }

    fn atom(&mut self) -> Parsed<Atom> {
        self.scope.atom(self.tokens.take())
    }

    fn variable(&mut self) -> Parsed<VarId> {
        self.scope.variable(self.tokens.take())
    }

    fn list<T>(&mut self, open: &str, close: &str, item: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.tokens.expect(open)?;
        self.items(close, item)
    }

    /// Items with commas between them, and perhaps after the last, up to and including `close`.
    fn items<T>(&mut self, close: &str, item: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.tokens.eat(close) {
            items.push(item(self)?);
            if !self.tokens.eat(",") && !self.tokens.at(close) {
                return Err(self.tokens.peek().is_not(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }
}
