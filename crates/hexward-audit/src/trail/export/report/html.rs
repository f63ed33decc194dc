//! The only ways in which text reaches the page.

use std::fmt::{self, Display, Write};

/// Text that stays text in an element, with every character visible and in its place. Line breaks and tabs are kept.
pub(super) struct Text<T>(pub(super) T);

impl<T: AsRef<str>> Display for Text<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut characters = self.0.as_ref().chars().peekable();
        while let Some(character) = characters.next() {
            match character {
                '&' => out.write_str("&amp;")?,
                '<' => out.write_str("&lt;")?,
                '>' => out.write_str("&gt;")?,
                '"' => out.write_str("&quot;")?,
                '\'' => out.write_str("&#39;")?,
                hidden if is_invisible(hidden) => write!(out, "<mark>{}</mark>", hidden.escape_unicode())?,
                // Such letters alone, without any control character, would swap a command's words.
                first if is_right_to_left(first) => {
                    write!(out, r#"<bdo dir="ltr">{first}"#)?;
                    while let Some(next) =
                        characters.next_if(|next| is_right_to_left(*next) && !is_invisible(*next))
                    {
                        out.write_char(next)?;
                    }
                    out.write_str("</bdo>")?;
                }
                other => out.write_char(other)?,
            }
        }
        Ok(())
    }
}

/// Controls, odd spaces, and marks that hide or reorder text.
fn is_invisible(character: char) -> bool {
    match character {
        '\n' | '\t' | ' '..='~' => false,
        // Unicode counts these as letters, marks or symbols, and they show nothing.
        '\u{34f}'
        | '\u{115f}'
        | '\u{1160}'
        | '\u{17b4}'
        | '\u{17b5}'
        | '\u{180b}'..='\u{180f}'
        | '\u{2800}'
        | '\u{3164}'
        | '\u{fe00}'..='\u{fe0f}'
        | '\u{ffa0}'
        | '\u{e0100}'..='\u{e01ef}' => true,
        // The standard library knows what is printable. After a letter, it leaves an accent alone.
        _ => String::from_iter(['a', character]).escape_debug().nth(1) == Some('\\'),
    }
}

fn is_right_to_left(character: char) -> bool {
    matches!(character, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefe}' | '\u{10800}'..='\u{10fff}' | '\u{1e800}'..='\u{1efff}')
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_shows_nothing_is_spelled_out_and_ordinary_writing_is_not() {
        for hidden in
            "\r\0\u{7f}\u{a0}\u{ad}\u{61c}\u{200b}\u{202e}\u{2066}\u{2028}\u{3164}\u{feff}\u{e0041}".chars()
        {
            assert_eq!(
                Text(hidden.to_string()).to_string(),
                format!("<mark>{}</mark>", hidden.escape_unicode())
            );
        }
        let ordinary = "文档 cafe\u{301}\tहिन्दी\n🙂 \\";
        assert_eq!(Text(ordinary).to_string(), ordinary);
    }
}
