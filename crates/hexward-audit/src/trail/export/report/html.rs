//! The only ways in which text reaches the page.

use std::fmt::{self, Display, Write};

use hexward_core::text::printable;

/// Text that stays text in an element or a quoted attribute. Line breaks are kept; other controls are spelled out.
pub(super) struct Text<T>(pub(super) T);

impl<T: AsRef<str>> Display for Text<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, line) in self.0.as_ref().split('\n').enumerate() {
            if number > 0 {
                out.write_char('\n')?;
            }
            printable(line).chars().try_for_each(|character| match character {
                '&' => out.write_str("&amp;"),
                '<' => out.write_str("&lt;"),
                '>' => out.write_str("&gt;"),
                '"' => out.write_str("&quot;"),
                '\'' => out.write_str("&#39;"),
                other => out.write_char(other),
            })?;
        }
        Ok(())
    }
}

/// A number with its thousands set apart.
pub(super) struct Count(pub(super) u64);

impl Display for Count {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            small @ ..1000 => write!(out, "{small}"),
            large => write!(out, "{},{:03}", Self(large / 1000), large % 1000),
        }
    }
}

/// The style for a decision. It is never the record's own word.
pub(super) fn tone(decision: &str) -> &'static str {
    ["allow", "ask", "deny", "alert"].into_iter().find(|known| *known == decision).unwrap_or("plain")
}
