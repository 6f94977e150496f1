//! Rewrites a template, line for line, so that `minijinja` gives it the meaning that it has in Python.
//!
//! `set a = b` becomes `set a = _own((b))`, which makes a list changeable, and so does a literal `[a]`. `a + b` becomes `_add(a, b)`, and likewise for
//! `-` and `%`.

use crate::template::tags::{Language, ScanError, Tag, TagKind};

/// With `is_typed`, each printed value is also noted, so that a text of one tag can stand for its value.
pub(super) fn for_python(text: &str, is_typed: bool) -> Result<String, ScanError> {
    let (mut rewritten, mut at) = (String::with_capacity(text.len() + 64), 0);
    for tag in Language::Jinja.tags(text)?.iter().filter(|tag| !tag.tokens.is_empty()) {
        let old: Vec<_> = tag.tokens.iter().map(|range| &text[range.clone()]).collect();
        let mut new: Vec<_> = old.iter().map(|token| (*token).to_owned()).collect();
        call_operators(&old, tag, &mut new);
        let mut wrap = |first: usize, function: &str| {
            if first < new.len() {
                new[first].insert_str(0, &format!(" {function}(("));
                new[old.len() - 1].push_str("))");
            }
        };
        match (tag.kind, old[0]) {
            (TagKind::Print, _) if is_typed => wrap(0, "_printed"),
            (TagKind::Control, "do") => wrap(1, "_own"),
            // The `=` of `set a | filter(b=c)` assigns nothing.
            (TagKind::Control, "set") => match old.iter().position(|it| ["=", "|"].contains(it)) {
                Some(sign) if old[sign] == "=" => wrap(sign + 1, "_own"),
                _ => {}
            },
            (TagKind::Control, _) if old[old.len() - 1] == ":" => new[old.len() - 1].clear(),
            _ => {}
        }
        for (range, token) in tag.tokens.iter().zip(new) {
            rewritten.extend([&text[at..range.start], &token]);
            at = range.end;
        }
    }
    Ok(rewritten + &text[at..])
}

/// A run of operands with operators of one precedence between them.
#[derive(Default)]
struct Chain {
    start: Option<usize>,
    /// Whether a call has been begun, and awaits its bracket.
    is_open: bool,
}

impl Chain {
    fn close(&mut self, tokens: &mut [String], before: usize) {
        if std::mem::take(&mut self.is_open) {
            tokens[before - 1].push(')');
        }
    }

    fn end(&mut self, tokens: &mut [String], before: usize) {
        self.close(tokens, before);
        self.start = None;
    }

    /// Turns the operator at `at` into a call, whose first argument is the chain so far.
    fn call(&mut self, tokens: &mut [String], at: usize, function: &str) {
        self.close(tokens, at);
        if let Some(start) = self.start {
            tokens[start].insert_str(0, &format!(" {function}("));
            (tokens[at], self.is_open) = (",".to_owned(), true);
        }
    }
}

/// What is known inside one pair of brackets.
#[derive(Default)]
struct Level {
    sum: Chain,
    product: Chain,
    after_operand: bool,
    /// Whether the bracket that is open inside it makes a list or a dictionary.
    opened_literal: bool,
}

impl Level {
    fn operand(&mut self, at: usize) {
        self.sum.start.get_or_insert(at);
        self.product.start.get_or_insert(at);
    }

    fn end(&mut self, tokens: &mut [String], before: usize) {
        self.product.end(tokens, before);
        self.sum.end(tokens, before);
    }
}

fn call_operators(old: &[&str], tag: &Tag, new: &mut [String]) {
    let (mut outer, mut level) = (Vec::new(), Level::default());
    for (at, token) in old.iter().enumerate().skip((tag.kind == TagKind::Control).into()) {
        let before = |back| at.checked_sub(back).map_or("", |at| old[at]);
        // After these, a word is the name of an attribute, a filter or a test.
        let is_name = matches!((before(2), before(1)), (_, "." | "|" | "is") | ("is", "not"));
        let in_exponent =
            before(1).starts_with(|c: char| c.is_ascii_digit()) && before(1).ends_with(['e', 'E']);
        let is_binary = std::mem::take(&mut level.after_operand);
        match *token {
            "(" | "[" | "{" => {
                level.operand(at);
                // After an operand, a bracket is a subscript or a call. After a test's name, it begins that test's argument.
                level.opened_literal = *token != "("
                    && (!is_binary || before(2) == "is" || (before(3), before(2)) == ("is", "not"));
                if level.opened_literal {
                    new[at].insert_str(0, " _own(");
                }
                outer.push(std::mem::take(&mut level));
            }
            ")" | "]" | "}" => {
                level.end(new, at);
                level = Level { after_operand: true, ..outer.pop().unwrap_or_default() };
                if level.opened_literal {
                    new[at].push(')');
                }
            }
            "+" | "-" if is_binary && !in_exponent => {
                level.product.end(new, at);
                level.sum.call(new, at, if *token == "+" { "_add" } else { "_subtract" });
            }
            "+" | "-" => level.operand(at),
            "%" => level.product.call(new, at, "_modulo"),
            "*" if before(1) == "*" || old.get(at + 1) == Some(&"*") => {}
            "*" | "/" => level.product.close(new, at),
            "~" => level.product.end(new, at),
            ":" | "," | "=" | "==" | "!=" | "<" | "<=" | ">" | ">=" => level.end(new, at),
            "and" | "or" | "not" | "in" | "if" | "else" if !is_name => level.end(new, at),
            "recursive" if is_binary => level.end(new, at),
            _ => {
                level.operand(at);
                level.after_operand = true;
            }
        }
    }
    level.end(new, old.len());
}
