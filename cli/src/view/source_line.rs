//! Reads the source line that an error refers to, if it is safe to print.

use std::path::Path;

use alluvia_core::Location;

/// A line that contains one of these words may hold a credential, so it is never printed.
const SENSITIVE: &str = "passw passphrase pwd secret token credential private dsn key_id :// sig= \
                         api_key apikey access_key account_key accountkey encryption_key master_key \
                         connection_string identified bearer";

/// The line's number and text, if it is in a model or a macro.
pub(super) fn read(folder: &Path, location: &Location) -> Option<(usize, String)> {
    let number = location.line?;
    // The project may have failed to open, so we do not know its root, only that it is at or above the folder.
    let folder = folder.canonicalize().ok()?;
    let mut candidates = folder.ancestors().map(|root| root.join(&location.path));
    let text = std::fs::read_to_string(candidates.find(|path| path.is_file())?).ok()?;
    let line = text.trim_start_matches('\u{feff}').lines().nth(number.checked_sub(1)?)?;
    let lowered = line.to_lowercase();
    let harmless = !SENSITIVE.split(' ').any(|word| lowered.contains(word));
    (harmless && is_model_or_macro(&location.path, &text)).then(|| (number, line.to_owned()))
}

/// Whether the file is safe to quote. YAML must look like a model, since connectors are YAML too, in any folder.
fn is_model_or_macro(path: &Path, text: &str) -> bool {
    let has_key = |key: &str| text.lines().any(|line| line.starts_with(key));
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("sql") => true,
        Some("yaml" | "yml") => has_key("sql:") && !text.contains("driver"),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_that_may_hold_credentials_are_never_quoted() {
        let quoted = |path: &str, text| is_model_or_macro(path.as_ref(), text);
        assert!(quoted("macros/cents.sql", ""));
        assert!(quoted("models/orders.yaml", "type: model\nsql: SELECT 1"));
        assert!(!quoted("models/app.yaml", "type: connector\ndriver: postgres\nsql: x"));
        assert!(!quoted("alluvia.yaml", "name: shop"));
        assert!(!quoted(".env", "sql: x"));
    }
}
