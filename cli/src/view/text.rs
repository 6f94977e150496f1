//! Small pieces of text: colours, numbers, times, and data made safe for a terminal.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const STRONG: Style = Style::new().bold();
pub(crate) const FAINT: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(crate) const WARY: Style = AnsiColor::Yellow.on_default();
pub(crate) const HELPFUL: Style = AnsiColor::Cyan.on_default();

/// Escapes the text with [`visible`] and styles it. The console strips the styles where they are unwanted.
pub(crate) fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", visible(&text.to_string()))
}

/// Whether a character could move the cursor or reorder what is shown.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, needed: impl Fn(char) -> bool, form: fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if needed(c) { escaped.push_str(&form(c)) } else { escaped.push(c) }
    }
    escaped
}

/// The text on one line, with control characters written as `\n` or `\u{1b}`.
pub(crate) fn visible(text: &str) -> String {
    escape(text, is_unsafe, |c| c.escape_default().to_string())
}

/// Like [`visible`], but keeps line breaks and tabs.
pub(crate) fn visible_lines(text: &str) -> String {
    let needed = |c| is_unsafe(c) && c != '\n' && c != '\t';
    escape(&text.replace("\r\n", "\n"), needed, |c| c.escape_default().to_string())
}

/// Escapes the control characters that JSON itself allows unescaped in strings. The JSON's meaning is unchanged.
pub(crate) fn visible_json(json: String) -> String {
    let needed = |c| c != '\n' && is_unsafe(c);
    if !json.contains(needed) {
        return json;
    }
    escape(&json, needed, |c| format!("\\u{:04x}", u32::from(c)))
}

/// Formats facts below a heading, each on a new line behind its label. Those that are empty are left out.
pub(crate) fn listed<'a>(facts: impl IntoIterator<Item = (&'a str, Option<String>)>) -> String {
    let mut text = String::new();
    for (mut label, fact) in facts {
        for line in fact.iter().flat_map(|fact| fact.lines()) {
            let (label, line) =
                (format!("{:<10}", std::mem::take(&mut label)), line.replace('\t', "    "));
            text += &format!("\n  {}  {}", paint(FAINT, label), paint(PLAIN, line));
        }
    }
    text
}

pub(crate) fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}

pub(crate) fn shortened(text: &str, length: usize) -> String {
    match text.char_indices().nth(length) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

pub(crate) fn number(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// Formats a count with its noun, as in `1 row` or `1,204 rows`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// Formats several counts, as in `3 passed, 1 failed`, leaving out those that are zero.
pub(crate) fn tally<'a>(counts: impl IntoIterator<Item = (u64, &'a str)>) -> String {
    let some = counts.into_iter().filter(|(count, _)| *count > 0);
    some.map(|(count, word)| format!("{} {word}", number(count))).collect::<Vec<_>>().join(", ")
}

/// Formats a duration, as in `0.04s`, `12.3s`, `4m 05s` or `1h 02m`.
pub(crate) fn elapsed(seconds: f64) -> String {
    match seconds as u64 {
        0..10 => format!("{seconds:.2}s"),
        10..60 => format!("{seconds:.1}s"),
        whole @ 60..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        whole => format!("{}h {:02}m", whole / 3600, whole / 60 % 60),
    }
}

/// Formats one of the ledger's UTC timestamps to the second.
pub(crate) fn moment(timestamp: &str) -> String {
    timestamp.get(..19).unwrap_or(timestamp).replace('T', " ")
}

/// Returns a variant's name in JSON, so that the text output uses the same word.
pub(crate) fn word(variant: impl serde::Serialize) -> String {
    let json = serde_json::to_value(variant).unwrap_or_default();
    json.as_str().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_visible_and_other_scripts_stay() {
        assert_eq!(visible("é\n\u{1b}[2J\u{9b}\u{202e}日"), r"é\n\u{1b}[2J\u{9b}\u{202e}日");
        assert_eq!(visible_lines("a\r\n\tb\rc"), "a\n\tb\\rc");
    }

    #[test]
    fn escaped_json_holds_the_same_text() {
        let text = "\u{7f}\u{9b}\u{1b}\n";
        let json = visible_json(serde_json::to_string(text).unwrap());
        assert!(!json.contains(char::is_control));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }

    #[test]
    fn times_keep_about_three_digits() {
        assert_eq!(
            [0.04, 12.34, 245.0, 3720.0].map(elapsed),
            ["0.04s", "12.3s", "4m 05s", "1h 02m"]
        );
    }
}
