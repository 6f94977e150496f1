//! Finds the tags of a template and the tokens in them, in either language.

use std::ops::Range;

use super::MAX_NESTING;

/// The longest chain of operators, or of `else if`. Both parsers recurse once for each link.
const MAX_CHAIN: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Language {
    Go,
    Jinja,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TagKind {
    Print,
    Control,
    Comment,
}

#[derive(Clone, Debug)]
pub(super) struct Tag {
    pub kind: TagKind,
    /// The tag's bytes, including its delimiters.
    pub range: Range<usize>,
    pub tokens: Vec<Range<usize>>,
}

/// A byte offset, and what is wrong there.
pub(super) type ScanError = (usize, String);

impl Tag {
    /// The text of a token, or an empty text if there is no such token.
    pub(super) fn token<'a>(&self, text: &'a str, index: usize) -> &'a str {
        self.tokens.get(index).map_or("", |range| &text[range.clone()])
    }
}

impl Language {
    /// The language of `text`. It is `self`, unless the text has only the other language's syntax.
    pub(crate) fn of(self, text: &str) -> Self {
        let (mut go, mut jinja) = (false, false);
        for (at, _) in text.match_indices('{') {
            let Some(inside) = text[at + 1..].strip_prefix(['{', '%']) else { continue };
            let inside = inside.trim_start_matches(['-', '+']).trim_start();
            let (word, rest) = inside.split_at(word_length(inside));
            if text[at + 1..].starts_with('%') {
                jinja |= matches!(word, "if" | "for" | "set" | "macro" | "raw" | "call" | "with");
            } else if word.is_empty() {
                go |= rest.starts_with(['.', '$']) || rest.starts_with("/*");
            } else if is_go_control(word) || word.starts_with('$') {
                go = true;
            } else {
                go |= rest.trim_start().starts_with(['"', '`']) || rest.starts_with(" .");
                jinja |= rest.starts_with(['(', '.', '[']) || word == "file";
            }
        }
        match (go, jinja) {
            (true, false) => Self::Go,
            (false, true) => Self::Jinja,
            _ => self,
        }
    }

    /// Every tag of `text`, in order.
    pub(super) fn tags(self, text: &str) -> Result<Vec<Tag>, ScanError> {
        let mut tags = Vec::new();
        let mut at = 0;
        while let Some(start) = text[at..].find('{').map(|found| at + found) {
            let tag = match (self, text.as_bytes().get(start + 1)) {
                (_, Some(b'{')) => self.tag(text, start, "}}")?,
                (Self::Jinja, Some(b'%')) => self.tag(text, start, "%}")?,
                (Self::Jinja, Some(b'#')) => comment(text, start, &["#}"])?,
                _ => {
                    at = start + 1;
                    continue;
                }
            };
            at = tag.range.end;
            if self == Self::Jinja && tag.kind == TagKind::Control && tag.token(text, 0) == "raw" {
                at = end_of_raw(text, at).ok_or((start, "`raw` has no `endraw`".to_owned()))?;
            }
            tags.push(tag);
        }
        Ok(tags)
    }

    fn tag(self, text: &str, start: usize, close: &str) -> Result<Tag, ScanError> {
        let mut at = start + 2;
        let trims = match self {
            Self::Go => {
                text[at..].starts_with('-') && text[at + 1..].starts_with(char::is_whitespace)
            }
            Self::Jinja => text[at..].starts_with(['-', '+']),
        };
        at += usize::from(trims);
        if self == Self::Go && text[at..].trim_start().starts_with("/*") {
            return comment(text, start, &["*/", "}}"]);
        }
        let mut tokens = Vec::new();
        // For each open bracket, the operators met since its last comma.
        let mut chains = vec![0];
        loop {
            let rest = text[at..].trim_start();
            at = text.len() - rest.len();
            let ending = rest.strip_prefix(['-', '+']).unwrap_or(rest);
            if ending.starts_with(close) && (chains.len() == 1 || self == Self::Go) {
                at = text.len() - ending.len() + close.len();
                break;
            }
            let length = self.token_length(rest);
            let length = length.ok_or_else(|| (start, format!("this tag has no `{close}`")))?;
            match &rest[..length] {
                "(" | "[" | "{" => chains.push(0),
                ")" | "]" | "}" if chains.len() > 1 => drop(chains.pop()),
                _ => {}
            }
            if let Some(chain) = chains.last_mut() {
                *chain = if rest.starts_with(',') { 0 } else { *chain + 1 };
            }
            if chains.len() > MAX_NESTING || chains.iter().sum::<usize>() > 2 * MAX_CHAIN {
                return Err((start, "this expression is too long or nests too deeply".to_owned()));
            }
            tokens.push(at..at + length);
            at += length;
        }
        let mut tag = Tag { kind: TagKind::Print, range: start..at, tokens };
        if close == "%}" || (self == Self::Go && is_go_control(tag.token(text, 0))) {
            tag.kind = TagKind::Control;
        }
        Ok(tag)
    }

    fn token_length(self, rest: &str) -> Option<usize> {
        let first = rest.chars().next()?;
        if matches!(first, '\'' | '"') || (first == '`' && self == Self::Go) {
            let mut escaped = false;
            let closing = rest[1..].find(|c| {
                let closes = c == first && !escaped;
                escaped = c == '\\' && !escaped && first != '`';
                closes
            });
            return Some(closing? + 2);
        }
        let pair = ["==", "!=", "<=", ">=", ":="].iter().any(|pair| rest.starts_with(pair));
        Some(if pair { 2 } else { word_length(rest).max(first.len_utf8()) })
    }

    /// Refuses blocks that nest too deeply, and Go blocks that do not pair up: `gotmpl` would
    /// drop whatever follows a stray `end`.
    pub(super) fn check_blocks(self, text: &str, tags: &[Tag]) -> Result<(), ScanError> {
        // For each open block, where it starts and how many branches it has.
        let mut open: Vec<(usize, usize)> = Vec::new();
        for tag in tags.iter().filter(|tag| tag.kind == TagKind::Control) {
            let (at, word) = (tag.range.start, tag.token(text, 0));
            let mut tokens = (0..tag.tokens.len()).map(|index| tag.token(text, index));
            match word {
                "define" | "template" | "block" | "include" | "import" | "from" | "extends" => {
                    return Err((at, format!("`{word}` is not supported; share SQL as a macro")));
                }
                "set" if tokens.find(|token| matches!(*token, "=" | "|")) == Some("=") => {}
                "if" | "range" | "with" | "for" | "macro" | "call" | "filter" | "set" | "raw"
                | "autoescape" => open.push((at, 1)),
                "else" | "elif" => match open.last_mut() {
                    Some((_, branches)) => *branches += 1,
                    None => return Err((at, format!("this `{word}` has no `if`"))),
                },
                _ if word.starts_with("end") && open.pop().is_none() => {
                    return Err((at, format!("this `{word}` closes nothing")));
                }
                _ => {}
            }
            let branches: usize = open.iter().map(|(_, branches)| branches).sum();
            if open.len() > MAX_NESTING || branches > MAX_CHAIN {
                let limits = format!("{MAX_NESTING} levels or {MAX_CHAIN} branches");
                return Err((at, format!("the template nests too deeply: over {limits}")));
            }
        }
        let end = if self == Self::Go { "`{{ end }}`" } else { "end tag" };
        open.pop().map_or(Ok(()), |(at, _)| Err((at, format!("this block has no {end}"))))
    }
}

fn is_go_control(word: &str) -> bool {
    matches!(word, "if" | "else" | "end" | "range" | "with" | "break" | "continue")
        || matches!(word, "define" | "template" | "block")
}

fn word_length(text: &str) -> usize {
    text.find(|c: char| !(c.is_alphanumeric() || c == '_' || c == '$')).unwrap_or(text.len())
}

fn comment(text: &str, start: usize, closers: &[&str]) -> Result<Tag, ScanError> {
    let end = closers
        .iter()
        .try_fold(start + 2, |at, close| Some(at + text[at..].find(close)? + close.len()))
        .ok_or((start, "this comment is never closed".to_owned()))?;
    Ok(Tag { kind: TagKind::Comment, range: start..end, tokens: Vec::new() })
}

fn end_of_raw(text: &str, from: usize) -> Option<usize> {
    let closes = |at: &usize| {
        text[at + 2..].trim_start_matches(['-', '+']).trim_start().starts_with("endraw")
    };
    text[from..].match_indices("{%").map(|(at, _)| from + at).find(closes)
}

/// The contents of a string token that has no escapes.
pub(super) fn string_of(token: &str) -> Option<&str> {
    let inside = token.strip_prefix(['\'', '"', '`'])?;
    Some(&inside[..inside.len() - 1]).filter(|inside| !inside.contains('\\'))
}
