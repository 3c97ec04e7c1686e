//! The text of a program's guards and of the sizes of its input, checked against any size.
#![no_main]

use aten_export::{LoadOptions, Tensor};
use fuzz::exported::{ARCHIVES, GRAPH, try_out, zip};
use serde_json::{Value, json};

/// A byte from 128 on stands for one of these, so that mutations keep words whole.
const WORDS: &str = "L['x'].size()[0]|L['x'].size()[1]|L['x'].stride()[0]|L['x'].storage_offset()|\
    Symbol('s77', positive=True, integer=True)|Symbol('s1')|Integer(2)|Integer(-1)|Integer(0)|\
    Integer(9223372036854775807)|9223372036854775807|1e308|Float('0.5', precision=53)|Rational(|Add(|\
    Mul(|Pow(|FloorDiv(|Mod(|PythonMod(|Max(|Min(|CeilToInt(|TruncToInt(|ToFloat(|FloatPow(|IntTrueDiv(|\
    PowByNatural(|Equality(|max(|min(|abs(|math.floor(|math.ceil(|math.trunc(|round(|float(|, |)|(| // |\
     % | ** | * | + | - | / | << | >> | == | != | <= | > | and | or |not | if | else |True|int_oo";

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let (choice, bytes) = input;
    let word = |&byte: &u8| match byte.checked_sub(128) {
        Some(number) => WORDS.split('|').cycle().nth(number.into()).unwrap().to_owned(),
        None => char::from(byte).into(),
    };
    let (text, mut members) = (bytes.iter().map(word).collect::<String>(), ARCHIVES[0].clone());
    let mut model: Value = serde_json::from_slice(&members[GRAPH]).unwrap();
    let sizes = &mut model["graph_module"]["graph"]["tensor_values"]["x"]["sizes"];
    let width = sizes[1]["as_int"].as_i64().unwrap();
    match choice % 3 {
        0 => model["guards_code"] = json!([text]),
        dim => {
            sizes[usize::from(dim) - 1] =
                json!({"as_expr": {"expr_str": text, "hint": {"as_int": 4}}})
        }
    }
    members.insert(GRAPH.to_owned(), model.to_string().into_bytes());
    try_out(&zip(&members), &LoadOptions::new(), |program| {
        _ = program.run([("x", Tensor::rand([i64::from(choice / 3), width]).unwrap())]);
    });
});
