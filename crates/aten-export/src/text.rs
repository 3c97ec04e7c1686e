//! An archive's text in a message.

use std::fmt::{self, Write};

/// Shows text with its control characters escaped, and cut if it is long.
pub(crate) struct Shown<'a>(pub &'a str);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST: usize = 400;
        for character in self.0.chars().take(MOST) {
            match character {
                '\'' | '"' => f.write_char(character),
                _ => character.escape_debug().try_for_each(|it| f.write_char(it)),
            }?;
        }
        if self.0.chars().nth(MOST).is_some() { f.write_char('…') } else { Ok(()) }
    }
}
