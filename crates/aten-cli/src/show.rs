//! `aten show`.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use aten_interop::Value;

/// A checkpoint's tree may hold itself, or a million numbers.
const MOST_VALUES: usize = 2000;
const MOST_DEPTH: usize = 32;
const MOST_CHARACTERS: usize = 200;
const LONG_LIST: usize = 16;

pub fn show(path: &Path, out: &mut impl Write) -> Result<()> {
    if let Some(description) = aten_export::describe(path)? {
        return Ok(writeln!(out, "{description}")?);
    }
    let file = aten_interop::open(path)?;
    writeln!(out, "Tensors: {}", file.tensors().len())?;
    for info in file.tensors() {
        let what = match (info.refusal(), info.dtype(), info.sizes()) {
            (Some(reason), ..) => format!("not readable: {reason}"),
            (None, Some(dtype), Some(sizes)) => format!("{dtype} {sizes:?}"),
            (None, dtype, _) => format!("{} nested", dtype.map_or("", |it| it.name())),
        };
        writeln!(out, "  {}: {what}", info.name().escape_debug())?;
    }
    let metadata = file.metadata().into_iter().flatten();
    let mut lines: Vec<_> = metadata
        .map(|(key, text)| format!("{}: {}", key.escape_debug(), short(Value::Text(text))))
        .collect();
    let mut budget = 50 * MOST_VALUES;
    file.value("").into_iter().for_each(|root| list(root, &[], &mut budget, &mut lines));
    if !lines.is_empty() {
        writeln!(out, "Values:")?;
        lines.iter().take(MOST_VALUES).try_for_each(|line| writeln!(out, "  {line}"))?;
    }
    if lines.len() > MOST_VALUES || budget == 0 {
        writeln!(out, "  … and more")?;
    }
    Ok(())
}

fn short(value: Value<'_>) -> String {
    let cut = |text: &str| {
        let start: String = text.chars().take(MOST_CHARACTERS).collect();
        format!("{}{}", start.escape_debug(), if start.len() < text.len() { "…" } else { "" })
    };
    match value {
        Value::None => "None".to_owned(),
        Value::Bool(truth) => truth.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Float(number) => format!("{number:?}"),
        Value::Complex(number) => number.to_string(),
        Value::Dtype(dtype) => dtype.to_string(),
        Value::Text(text) => format!("\"{}\"", cut(text)),
        Value::BigInt(text) | Value::Device(text) | Value::Global(text) => cut(text),
        Value::Bytes(bytes) => format!("{} bytes", bytes.len()),
        Value::Sequence(items) => format!("{} items", items.iter().len()),
        Value::Object(object) => cut(object.class()),
        _ => "…".to_owned(),
    }
}

/// Adds a line for each value below `path` that is no tensor.
fn list(value: Value<'_>, path: &[String], budget: &mut usize, lines: &mut Vec<String>) {
    let is_plain = |it: Value<'_>| {
        !matches!(it, Value::Sequence(_) | Value::Dict(_) | Value::Object(_) | Value::Tensor(_))
    };
    let mut line = |text: String| lines.push(format!("{}: {text}", path.join(".")));
    let children: Box<dyn Iterator<Item = (String, Value<'_>)>> = match value {
        Value::Tensor(_) => return,
        _ if path.len() == MOST_DEPTH => return line(short(value)),
        Value::Sequence(items) if items.iter().take(LONG_LIST).all(is_plain) => {
            let start: Vec<_> = items.iter().take(LONG_LIST).map(short).collect();
            let rest = if start.len() < items.iter().len() {
                format!(", … of {}", short(value))
            } else {
                String::new()
            };
            return line(format!("[{}{rest}]", start.join(", ")));
        }
        Value::Sequence(items) => {
            Box::new(items.iter().enumerate().map(|(index, it)| (index.to_string(), it)))
        }
        Value::Dict(dict) => {
            Box::new(dict.iter().map(|(key, it)| (short(key).trim_matches('"').to_owned(), it)))
        }
        Value::Object(object) => {
            line(short(value));
            let Value::Dict(state) = object.state() else { return };
            return list(Value::Dict(state), path, budget, lines);
        }
        _ => return line(short(value)),
    };
    for (key, child) in children {
        let Some(left) = budget.checked_sub(1) else { return };
        *budget = left;
        list(child, &[path, &[key]].concat(), budget, lines);
    }
}
