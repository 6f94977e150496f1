//! Reads a cursor's `lookback`. Whether a bare number counts seconds or a number's own units is known only once the
//! warehouse has told the cursor's type.

use std::time::Duration;

use alluvia_abi::{SqlType, Value};

use super::node::Node;
use crate::Result;
use crate::duration::parse_duration;

/// How far behind the watermark a window starts, for each kind of cursor that it can be meant for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Lookback {
    pub time: Option<Duration>,
    /// A decimal that is not negative.
    pub number: Option<Value>,
}

impl Default for Lookback {
    fn default() -> Self {
        Self { time: Some(Duration::ZERO), number: Some(Value::decimal(0, 0)) }
    }
}

impl Lookback {
    pub(super) fn read(node: &Node) -> Result<Self> {
        let text = node.text()?;
        let is_plain = |text: &&str| text.chars().all(|c| c.is_ascii_digit() || c == '.');
        let number = Some(text.trim()).filter(is_plain);
        let number = number.and_then(|digits| Value::parse(&SqlType::Numeric, digits));
        match (parse_duration(&text), number) {
            (None, None) => Err(node
                .must_be("a duration, such as 90m, 1h30m or 7d, or a number that is not negative")),
            (Some(Duration::ZERO), None) => Ok(Self::default()),
            (time, number) => Ok(Self { time, number }),
        }
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.time == Some(Duration::ZERO)
    }
}
