//! Reads the part of Python's syntax that sizes and guards use. Nothing is executed.

use c10_core::{Result, Scalar, ensure};

use super::expression::Step;
use super::{Arithmetic, Key, Variable};
use crate::text::Shown;

/// Of brackets and signs within each other.
const MOST_DEPTH: usize = 200;

/// Longer signs come first. A higher number binds tighter.
const SIGNS: [(&str, u8); 20] = [
    ("**", 11),
    ("//", 9),
    ("<<", 7),
    (">>", 7),
    ("==", 3),
    ("!=", 3),
    ("<=", 3),
    (">=", 3),
    ("and", 2),
    ("or", 1),
    ("*", 9),
    ("/", 9),
    ("%", 9),
    ("+", 8),
    ("-", 8),
    ("&", 6),
    ("^", 5),
    ("|", 4),
    ("<", 3),
    (">", 3),
];
const COMPARISON: u8 = 3;
const NEGATION: u8 = 10;

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
    steps: Vec<Step<Variable>>,
}

pub(super) fn steps(text: &str) -> Result<Vec<Step<Variable>>> {
    let mut parser = Parser { rest: text, depth: 0, steps: Vec::new() };
    let is_read = parser.conditional().is_some() && parser.rest.trim().is_empty();
    let shown = Shown(text);
    ensure!(
        !parser.is_too_deep(),
        Unsupported,
        "an expression is nested beyond the limit of {MOST_DEPTH}: `{shown}`"
    );
    ensure!(is_read, Unsupported, "the expression `{shown}` is not understood");
    Ok(parser.steps)
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

impl<'a> Parser<'a> {
    fn after(&self, token: &str) -> Option<&'a str> {
        let rest = self.rest.trim_start().strip_prefix(token)?;
        (!(token.ends_with(is_in_word) && rest.starts_with(is_in_word))).then_some(rest)
    }

    fn eat(&mut self, token: &str) -> Option<()> {
        self.after(token).map(|rest| self.rest = rest)
    }

    fn run_of(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let text = self.rest.trim_start();
        let (run, rest) = text.split_at(text.find(|it| !belongs(it)).unwrap_or(text.len()));
        self.rest = rest;
        run
    }

    fn quoted(&mut self) -> Option<&'a str> {
        let quote = ["'", "\""].into_iter().find(|it| self.eat(it).is_some())?;
        let (text, rest) = self.rest.split_once(quote)?;
        self.rest = rest;
        Some(text)
    }

    fn apply(&mut self, name: &str, count: usize) -> Option<()> {
        self.steps.push(Step::Apply(Arithmetic::named(name)?, name.to_owned(), count));
        Some(())
    }

    fn deeper(&mut self, parse: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        self.depth += 1;
        (!self.is_too_deep()).then(|| parse(self))??;
        self.depth -= 1;
        Some(())
    }

    /// The whole expression is the first level.
    fn is_too_deep(&self) -> bool {
        self.depth > MOST_DEPTH + 1
    }

    fn conditional(&mut self) -> Option<()> {
        let start = self.steps.len();
        self.binary(0)?;
        if self.eat("if").is_some() {
            let chosen = self.steps.len() - start;
            self.binary(0)?;
            // The test goes first.
            self.steps[start..].rotate_left(chosen);
            self.eat("else")?;
            self.deeper(Self::conditional)?;
            self.apply("sym_ite", 3)?;
        }
        Some(())
    }

    /// Reads on for as long as signs bind tighter than `floor`.
    fn binary(&mut self, floor: u8) -> Option<()> {
        self.deeper(|this| {
            this.operand()?;
            let mut has_compared = false;
            while let Some((sign, power)) =
                SIGNS.into_iter().find(|it| this.after(it.0).is_some()).filter(|it| it.1 > floor)
            {
                // A chain such as `a < b < c` is not what nesting would make of it.
                (!(has_compared && power == COMPARISON)).then_some(())?;
                has_compared = power == COMPARISON;
                this.eat(sign)?;
                this.binary(if sign == "**" { NEGATION } else { power })?;
                this.apply(sign, 2)?;
            }
            Some(())
        })
    }

    fn operand(&mut self) -> Option<()> {
        for (sign, name, power) in
            [("-", "neg", NEGATION), ("+", "pos", NEGATION), ("not", "not", COMPARISON - 1)]
        {
            if self.eat(sign).is_some() {
                self.binary(power)?;
                return self.apply(name, 1);
            }
        }
        if self.eat("(").is_some() {
            self.conditional()?;
            return self.eat(")");
        }
        let step = match self.run_of(|it| is_in_word(it) || it == '.') {
            "" => return None,
            "L" => Step::Variable(Variable::Source(self.keys()?)),
            "True" | "true" => Step::Number(true.into()),
            "False" | "false" => Step::Number(false.into()),
            "math.inf" | "oo" | "int_oo" => Step::Number(f64::INFINITY.into()),
            digits if digits.starts_with(|it: char| it.is_ascii_digit()) => {
                Step::Number(self.number(digits)?)
            }
            name if self.eat("(").is_some() => return self.call(name.rsplit('.').next()?),
            name => Step::Variable(Variable::Symbol(name.to_owned())),
        };
        self.steps.push(step);
        Some(())
    }

    fn number(&mut self, digits: &str) -> Option<Scalar> {
        let exponent = if digits.ends_with('e') {
            [self.run_of(|it| "+-".contains(it)), self.run_of(is_in_word)].concat()
        } else {
            String::new()
        };
        digits
            .parse()
            .map(Scalar::Int)
            .or_else(|_| (digits.to_owned() + &exponent).parse().map(Scalar::Float))
            .ok()
    }

    /// What follows a name and its opening bracket.
    fn call(&mut self, name: &str) -> Option<()> {
        if let Some(text) = self.quoted() {
            self.steps.push(match name {
                "Symbol" => Step::Variable(Variable::Symbol(text.to_owned())),
                "Float" | "float" => Step::Number(Scalar::Float(text.parse().ok()?)),
                _ => return None,
            });
            // Assumptions such as `positive=True`, which the ranges repeat.
            self.run_of(|it| it != ')');
            return self.eat(")");
        }
        let mut count = 0;
        while count == 0 || self.eat(",").is_some() {
            self.conditional()?;
            count += 1;
        }
        self.eat(")")?;
        self.apply(name, count)
    }

    fn keys(&mut self) -> Option<Vec<Key>> {
        let mut keys = Vec::new();
        loop {
            if self.eat("[").is_some() {
                keys.push(Key::Item(
                    self.quoted().unwrap_or_else(|| self.run_of(is_in_word)).to_owned(),
                ));
                self.eat("]")?;
            } else if self.eat(".").is_some() {
                let name = self.run_of(is_in_word).to_owned();
                keys.push(if self.eat("()").is_some() { Key::Call(name) } else { Key::Item(name) });
            } else {
                return Some(keys);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use c10_core::Scalar::{Bool, Float, Int};

    use crate::sizes::Expression;

    #[test]
    fn expressions_have_pythons_values() {
        for (text, wanted) in [
            ("Add(Mul(Integer(2), Symbol('s0', positive=True)), Integer(-1))", Some(Int(13))),
            ("-s0 // 2 + -s0 % 3 - 2**3**2", Some(Int(-4 + 2 - 512))),
            ("-2**2 * 1e-1", Some(Float(-0.4))),
            ("max(1, math.ceil(L['x'].size()[0] / 2)) == 4 and not s0 < 7", Some(Bool(true))),
            ("s0 == 7 or 1 // 0 == 0", Some(Bool(true))),
            ("s0 == 8 or 1 // 0 == 0", None),
            ("1 // 0 if s0 > 9 else 3 if s0 else 4", Some(Int(3))),
            ("9223372036854775807 + s0", None),
        ] {
            assert_eq!(
                Expression::parse(text).unwrap().evaluate(|_| Some(Int(7))),
                wanted,
                "{text}"
            );
        }
    }

    #[test]
    fn what_is_not_understood_is_refused() {
        let deep = format!("{}1{}", "(".repeat(9999), ")".repeat(9999));
        for text in ["", "1 < s0 < 3", "__import__('os')", "s0 is None", "f(1)", "(1", "1 1", &deep]
        {
            assert!(Expression::parse(text).is_err(), "{text}");
        }
    }
}
