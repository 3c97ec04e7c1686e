//! Patterns over tensor names, with the rules of Python's `fnmatchcase`.

use std::ops::RangeInclusive;

#[derive(Clone, Debug)]
enum Token {
    /// `*`: any run of characters, dots included.
    Run,
    /// One character: itself, `?`, `[a-z]` or `[!a-z]`.
    One { ranges: Vec<RangeInclusive<char>>, negated: bool },
}

#[derive(Clone, Debug)]
pub struct Glob {
    text: String,
    tokens: Vec<Token>,
}

impl Glob {
    pub fn new(text: &str) -> Self {
        let characters: Vec<char> = text.chars().collect();
        let (mut rest, mut tokens) = (&characters[..], Vec::new());
        while let &[first, ref after @ ..] = rest {
            rest = after;
            tokens.push(match first {
                '*' => Token::Run,
                '?' => Token::One { ranges: Vec::new(), negated: true },
                _ => (first == '[')
                    .then(|| take_class(&mut rest))
                    .flatten()
                    .unwrap_or_else(|| Token::One { ranges: vec![first..=first], negated: false }),
            });
        }
        Self { text: text.to_owned(), tokens }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn matches(&self, name: &str) -> bool {
        self.runs_in(name).is_some()
    }

    /// How many `*` it has.
    pub fn runs(&self) -> usize {
        self.tokens.iter().filter(|token| matches!(token, Token::Run)).count()
    }

    /// What each `*` stands for in `name`, if that matches. The earlier ones take as little as they
    /// can.
    pub fn runs_in<'a>(&self, name: &'a str) -> Option<Vec<&'a str>> {
        let (mut tokens, mut rest, mut runs) = (&self.tokens[..], name.chars(), Vec::new());
        // Only the latest `*` ever needs to take more, which keeps this from being exponential.
        let mut retry = None;
        loop {
            let matched = match tokens {
                [Token::Run, after @ ..] => {
                    retry = Some((after, rest.as_str(), rest.clone()));
                    runs.push("");
                    true
                }
                [Token::One { ranges, negated }, ..] => rest.next().is_some_and(|character| {
                    ranges.iter().any(|range| range.contains(&character)) != *negated
                }),
                [] if rest.as_str().is_empty() => return Some(runs),
                [] => false,
            };
            if matched {
                tokens = &tokens[1..];
                continue;
            }
            let (after, start, end) = retry.as_mut()?;
            end.next()?;
            *runs.last_mut()? = &start[..start.len() - end.as_str().len()];
            (tokens, rest) = (after, end.clone());
        }
    }
}

/// Takes the class that follows a `[`. Without a closing bracket there is none.
fn take_class(rest: &mut &[char]) -> Option<Token> {
    let negated = rest.first() == Some(&'!');
    let body = &rest[usize::from(negated)..];
    // A `]` in the first place stands for itself.
    let end = 1 + body.iter().skip(1).position(|&character| character == ']')?;
    let (mut members, mut ranges) = (&body[..end], Vec::new());
    while let &[low, '-', high, ref after @ ..] | &[low @ high, ref after @ ..] = members {
        ranges.push(low..=high);
        members = after;
    }
    *rest = &body[end + 1..];
    Some(Token::One { ranges, negated })
}

#[cfg(test)]
mod tests {
    use super::Glob;

    #[test]
    fn follows_fnmatch() {
        let cases = [
            ("*.weight", "layer.0.conv.weight", true),
            ("*.weight", "weight", false),
            ("*.weight", "a.weight_g", false),
            ("*", "", true),
            ("a**b", "a/x.b", true),
            ("h.?.*", "h.3.bias", true),
            ("h.?.*", "h.11.bias", false),
            ("?", "é", true),
            ("h.[0-25].w", "h.5.w", true),
            ("h.[0-25].w", "h.3.w", false),
            ("[!a]", "a", false),
            ("[]a]", "]", true),
            ("[a-]", "-", true),
            ("a[0", "a[0", true),
            ("a[[]0]", "a[0]", true),
            ("*a*a*a*a*a*a*a*a*a*a*a*a*b", &"a".repeat(500), false),
        ];
        for (glob, name, expected) in cases {
            assert_eq!(Glob::new(glob).matches(name), expected, "{glob} on {name}");
        }
    }
}
