//! Gathers evidence from a column's values about which character is its decimal separator.

use super::number::is_ambiguous;

#[derive(Default)]
pub(crate) struct Separators {
    /// The first value like `1.234`, whose point may mark either decimals or thousands.
    ambiguous: Option<String>,
    has_decimal_point: bool,
    pub has_comma: bool,
}

impl Separators {
    pub(crate) fn see(&mut self, text: &str) {
        if self.has_decimal_point {
            return;
        }
        if is_ambiguous(text) {
            self.ambiguous.get_or_insert_with(|| text.to_owned());
        } else if text.contains(',') {
            self.has_comma = true;
        } else {
            self.has_decimal_point = text.contains('.');
        }
    }

    /// Returns an ambiguous value, unless another value has shown that the point marks decimals.
    pub(crate) fn ambiguous(&self) -> Option<&str> {
        self.ambiguous.as_deref().filter(|_| !self.has_decimal_point)
    }
}
