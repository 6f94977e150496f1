//! The methods of Python's `str` that `minijinja-contrib` lacks, takes no names for, or does not bound.

use minijinja::Value;
use minijinja::formatting::FormatStyle;
use minijinja::value::Tuple;

use super::{Arguments, Outcome, fail, list};
use crate::template::MAX_OUTPUT;
use crate::template::formatting::formatted;

pub(super) fn method(text: &str, name: &str, given: &[Value]) -> Outcome<Option<Value>> {
    let arguments = Arguments::new(given);
    let part = || arguments.text(0, "sep");
    let padding = || {
        let width = arguments.number(0, "width", 0)?.clamp(0, MAX_OUTPUT as i64) as usize;
        let usual = if name == "zfill" { '0' } else { ' ' };
        let fill = arguments.some_text(1, "fillchar").and_then(|it| it.chars().next());
        let count = width.saturating_sub(text.chars().count());
        Outcome::Ok(String::from_iter(std::iter::repeat_n(fill.unwrap_or(usual), count)))
    };
    let triple = |parts: [&str; 3]| Tuple::from(parts.map(Value::from).to_vec()).into();
    Ok(Some(match name {
        "split" | "rsplit" if arguments.get(0, "sep").is_some() => {
            let (separator, splits) = (part()?, arguments.number(1, "maxsplit", -1)?);
            let pieces = usize::try_from(splits).map_or(usize::MAX, |splits| splits + 1);
            match name {
                "split" => list(text.splitn(pieces, &separator)),
                _ => list(Vec::from_iter(text.rsplitn(pieces, &separator)).into_iter().rev()),
            }
        }
        "partition" | "rpartition" => {
            let separator = part()?;
            let (found, neither) = match name {
                "partition" => (text.split_once(&separator), [text, "", ""]),
                _ => (text.rsplit_once(&separator), ["", "", text]),
            };
            triple(found.map_or(neither, |(before, after)| [before, &separator, after]))
        }
        "index" | "rindex" => {
            let part = part()?;
            let found = if name == "index" { text.find(&part) } else { text.rfind(&part) };
            let at = found.ok_or_else(|| fail(format!("{part:?} is not in the text")))?;
            text[..at].chars().count().into()
        }
        "removeprefix" => text.strip_prefix(&part()?).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(&part()?).unwrap_or(text).into(),
        "zfill" => {
            let (sign, digits) = text.split_at(text.starts_with(['-', '+']).into());
            format!("{sign}{}{digits}", padding()?).into()
        }
        "rjust" => (padding()? + text).into(),
        "ljust" => format!("{text}{}", padding()?).into(),
        // The formatter knows no conversions, which macros mostly use in their messages.
        "format" if text.contains("!r}") => {
            let shown = Vec::from_iter(
                arguments.given.iter().map(|value| Value::from(format!("{value:?}"))),
            );
            match text.matches('{').count() == text.matches("!r}").count() {
                true => formatted(FormatStyle::StrFormat, &text.replace("!r}", "}"), &shown)?,
                false => formatted(FormatStyle::StrFormat, text, given)?,
            }
        }
        "format" => formatted(FormatStyle::StrFormat, text, given)?,
        "casefold" => text.to_lowercase().into(),
        "isdecimal" => (!text.is_empty() && text.bytes().all(|b| b.is_ascii_digit())).into(),
        _ => return Ok(None),
    }))
}
