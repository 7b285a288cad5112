//! A printed program as tokens, without the types that the parser can infer. An edit that changes a
//! type then carries over to all that follows from it.

use std::ops::Range;

use kenaz::ir::Program;
use kenaz::ir::text::{PrintOptions, print};

#[derive(Clone)]
pub(crate) struct Token {
    /// The end of a line is a token too.
    pub(crate) text: String,
    /// The scalar type and the rank of the variable that it binds.
    pub(crate) binds: Option<(String, usize)>,
}

impl From<&str> for Token {
    fn from(text: &str) -> Self {
        Self { text: text.to_owned(), binds: None }
    }
}

pub(crate) fn of_program(program: &Program) -> Vec<Token> {
    let text = print(program, &PrintOptions::default().with_width(usize::MAX >> 2));
    let (words, mut tokens) = (words(&text), Vec::new());
    let (mut position, mut in_signature) = (0, false);
    while let Some(&word) = words.get(position) {
        in_signature = (in_signature || word == "fn") && word != "{";
        let mut token = Token::from(word);
        position += 1;
        if word.starts_with('%') && words[position] == ":" {
            let rest = &words[position..];
            let ty =
                &rest[..=rest.iter().position(|word| word.starts_with(char::is_alphabetic)).unwrap_or(0)];
            token.binds = Some((ty[ty.len() - 1].to_owned(), ty.iter().filter(|&&word| word == "[").count()));
            position += if in_signature || ty.contains(&"?") { 0 } else { ty.len() };
        } else if word.starts_with('%') && words[position - 2] == "?" {
            token.binds = Some(("i64".to_owned(), 0));
        }
        tokens.push(token);
    }
    tokens
}

pub(crate) fn words(mut text: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || "%_.-+".contains(c);
    let mut words = Vec::new();
    while let Some(first) = text.chars().next() {
        let mut is_escaped = true;
        let ends_string = |c| {
            !std::mem::replace(&mut is_escaped, false) && {
                is_escaped = c == '\\';
                c == '"'
            }
        };
        let len = match first {
            '"' => text.find(ends_string).map_or(text.len(), |end| end + 1),
            _ if text.starts_with("->") => 2,
            _ if is_word(first) => text.find(|c| !is_word(c)).unwrap_or(text.len()),
            _ => first.len_utf8(),
        };
        words.extend((first != ' ').then_some(&text[..len]));
        text = &text[len..];
    }
    words
}

pub(crate) fn text(tokens: &[Token]) -> String {
    let mut text = String::new();
    for Token { text: word, .. } in tokens {
        let is_tight =
            word.starts_with(|c| "()[],:<>\n".contains(c)) || text.ends_with(|c| "([?<\n".contains(c));
        text.extend([if is_tight { "" } else { " " }, word]);
    }
    text
}

/// Each statement at any depth, with the end of its last line.
pub(crate) fn statements(tokens: &[Token]) -> Vec<Range<usize>> {
    let starts = (1..tokens.len()).filter(|&start| {
        tokens[start - 1].text == "\n"
            && !["\n", "}", "yield", "fn", "host", "foreign"].contains(&&*tokens[start].text)
    });
    let statement = |start: usize| {
        let mut open = 0;
        let len = tokens[start..].iter().position(|token| {
            open += i32::from(token.text == "{") - i32::from(token.text == "}");
            open == 0 && token.text == "\n"
        });
        Some(start..start + len? + 1)
    };
    starts.filter_map(statement).collect()
}
