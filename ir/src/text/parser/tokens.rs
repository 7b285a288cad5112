//! The lexer, and a cursor over its tokens.

use std::iter;

use logos::{Lexer, Logos};

use super::{ParseError, Parsed};

#[derive(Clone, Copy, Debug, PartialEq, Logos)]
#[logos(skip r"[ \t\r\n\u{feff}]+")]
#[logos(skip(r"//[^\r\n]*", allow_greedy = true))]
pub(super) enum Class {
    #[regex(r"%[A-Za-z0-9_]+")]
    Variable,
    #[regex(r"[A-Za-z_][A-Za-z0-9_]*")]
    Word,
    #[regex(r"-?[0-9]([A-Za-z0-9_.]|[eE][+-])*")]
    #[regex(r"(-inf|nan:0x)[A-Za-z0-9_]*")]
    Number,
    #[regex(r#""([^"\\\r\n]|\\[^\r\n])*""#)]
    String,
    #[regex(r"->|[(){}\[\]<>|,:=?@]")]
    Symbol,
    /// Reported only when the parser reaches it, so that an unknown version is reported first.
    Invalid,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'t> {
    pub(super) class: Class,
    pub(super) text: &'t str,
    pub(super) line: u32,
    pub(super) column: u32,
}

impl Token<'_> {
    pub(super) fn error(&self, message: String) -> ParseError {
        ParseError { line: self.line, column: self.column, message }
    }

    /// The error for this token standing where something else should.
    pub(super) fn is_not(&self, expected: &str) -> ParseError {
        const SHOWN: usize = 40;
        let found = match self.class {
            Class::End => "the end of the text".to_owned(),
            Class::Invalid if self.text.starts_with('"') => {
                "a string that does not end on its line".to_owned()
            }
            _ if self.text.chars().nth(SHOWN).is_some() => format!("`{:.SHOWN$}...`", self.text),
            _ => format!("`{}`", self.text),
        };
        self.error(format!("expected {expected}, found {found}"))
    }
}

/// Reads one token ahead, so a fault is reported without a look at the text after it.
#[derive(Clone)]
pub(super) struct Tokens<'t> {
    lexer: Lexer<'t, Class>,
    /// `End` is never passed.
    next: Token<'t>,
    /// Where `next` starts, in bytes.
    start: usize,
}

impl<'t> Tokens<'t> {
    pub(super) fn new(text: &'t str) -> Self {
        let lexer = Class::lexer(text.strip_prefix('\u{feff}').unwrap_or(text));
        let mut tokens =
            Self { lexer, next: Token { class: Class::End, text: "", line: 1, column: 1 }, start: 0 };
        tokens.advance();
        tokens
    }

    fn advance(&mut self) {
        let text = self.lexer.source();
        let (class, range) = match self.lexer.next() {
            Some(class) => (class.unwrap_or(Class::Invalid), self.lexer.span()),
            None => (Class::End, text.len()..text.len()),
        };
        let Token { mut line, mut column, .. } = self.next;
        for c in text[self.start..range.start].chars() {
            (line, column) =
                if c == '\n' { (line.saturating_add(1), 1) } else { (line, column.saturating_add(1)) };
        }
        (self.start, self.next) = (range.start, Token { class, text: &text[range], line, column });
    }

    /// The tokens that are left, and then `End` for ever.
    pub(super) fn rest(&self) -> impl Iterator<Item = Token<'t>> {
        let mut ahead = self.clone();
        iter::repeat_with(move || ahead.take())
    }

    pub(super) fn peek(&self) -> Token<'t> {
        self.next
    }

    pub(super) fn take(&mut self) -> Token<'t> {
        let token = self.next;
        self.advance();
        token
    }

    /// Whether a keyword or a symbol is next.
    pub(super) fn at(&self, text: &str) -> bool {
        self.peek().text == text
    }

    pub(super) fn eat(&mut self, text: &str) -> bool {
        let found = self.at(text);
        if found {
            self.advance();
        }
        found
    }

    pub(super) fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.peek().is_not(&format!("`{text}`"))) }
    }

    pub(super) fn expect_class(&mut self, class: Class, what: &str) -> Parsed<Token<'t>> {
        let token = self.take();
        if token.class == class { Ok(token) } else { Err(token.is_not(what)) }
    }

    /// Takes the word for one of `choices`.
    pub(super) fn one_of<T: Clone>(&mut self, choices: &[T], word: impl Fn(&T) -> &'static str) -> Parsed<T> {
        let token = self.take();
        choices.iter().find(|choice| word(choice) == token.text).cloned().ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|choice| format!("`{}`", word(choice))).collect();
            token.is_not(&format!("one of {}", words.join(", ")))
        })
    }

    pub(super) fn natural<T: TryFrom<i64>>(&mut self, what: &str) -> Parsed<T> {
        let token = self.take();
        let value = token.text.parse::<i64>().ok().filter(|&value| value >= 0);
        value.and_then(|value| value.try_into().ok()).ok_or_else(|| token.is_not(what))
    }

    /// A string, with Rust's escapes.
    pub(super) fn string(&mut self) -> Parsed<String> {
        let token = self.expect_class(Class::String, "a string")?;
        unescape(&token.text[1..token.text.len() - 1]).ok_or_else(|| {
            token.is_not(r#"a string whose escapes are \n, \r, \t, \0, \\, \', \", \x7f or \u{10ffff}"#)
        })
    }
}

fn unescape(mut rest: &str) -> Option<String> {
    let code_point = |hex: &str| {
        let code = u32::from_str_radix(hex, 16).ok().filter(|_| !hex.starts_with('+'));
        code.and_then(char::from_u32)
    };
    let mut text = String::new();
    while let Some((plain, escape)) = rest.split_once('\\') {
        let (letter, after) = escape.split_at_checked(1)?;
        let escaped;
        (escaped, rest) = match letter {
            "n" => ('\n', after),
            "r" => ('\r', after),
            "t" => ('\t', after),
            "0" => ('\0', after),
            "\\" | "'" | "\"" => (letter.chars().next()?, after),
            "x" => {
                let (hex, after) = after.split_at_checked(2)?;
                (code_point(hex).filter(char::is_ascii)?, after)
            }
            "u" => {
                let (hex, after) = after.strip_prefix('{')?.split_once('}')?;
                (code_point(hex)?, after)
            }
            _ => return None,
        };
        text += plain;
        text.push(escaped);
    }
    Some(text + rest)
}
