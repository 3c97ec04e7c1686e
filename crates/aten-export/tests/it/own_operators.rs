//! Operators that a user registers.

use std::sync::atomic::{AtomicI64, Ordering};

use aten_export::aten_native::registry::register;
use aten_export::{Program, Result, Tensor};

use crate::builder::Argument::{At, Int};
use crate::builder::Builder;
use crate::support::{assert_close, edited, recorded};

#[test]
fn a_program_loads_once_its_missing_operator_is_registered() -> Result<()> {
    let load = || edited("tied", &[("torch.ops.aten.linear.default", "torch.ops.ü.l.default")]);
    assert!(load().unwrap_err().to_string().contains("we lack: ü::l"));
    register("ü::l(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor", |arguments| {
        let [x, weight] = [arguments.get("input")?, arguments.get("weight")?];
        Ok(vec![aten_export::aten_native::functional::linear(x, weight, arguments.get("bias")?)?])
    })?;
    let (inputs, wanted) = recorded("tied");
    assert_close(&load()?.run(inputs)?, &wanted, "tied");
    Ok(())
}

#[test]
fn it_runs_every_time_and_its_writes_are_seen() -> Result<()> {
    static CALLS: AtomicI64 = AtomicI64::new(0);
    register("a::count(Tensor x, int step=1) -> (Tensor, Tensor)", |arguments| {
        let (x, step): (&Tensor, i64) = (arguments.get("x")?, arguments.get("step")?);
        Ok(vec![x.add(CALLS.fetch_add(step, Ordering::Relaxed))?, x.neg()?])
    })?;
    register("a::b_(Tensor(a!) x) -> Tensor(a!)", |arguments| {
        let x: &Tensor = arguments.get("x")?;
        x.mul_(2).map(|()| vec![x.clone()])
    })?;
    let mut builder = Builder::default();
    let weight = builder.weight(Tensor::from_vec(vec![1f32], [1])?);
    let counted = builder.call("a::count", &[At(weight), Int(10)]).unwrap();
    let before = builder.call("neg", &[At(counted)]).unwrap();
    builder.call("a::b_", &[At(counted)]).unwrap();
    let sum = builder.call("add.Tensor", &[At(before), At(counted)]).unwrap();
    let program = Program::load(builder.save(&[sum]).path())?;
    let run = || program.run::<&str, Tensor>([])?[0].item::<f32>();
    assert_eq!([run()?, run()?], [11., 21.]);
    Ok(())
}

#[test]
fn mistakes_are_named() -> Result<()> {
    let refusal = |schema| register(schema, |_| Ok(Vec::new())).unwrap_err().to_string();
    assert!(refusal("aten::relu(Tensor self) -> Tensor").contains("already"));
    assert!(refusal("relu(Tensor self) -> Tensor").contains("namespace"));
    assert!(refusal("a::relu").contains("no schema"));

    let wrong_kind =
        register("a::kind(int n=1) -> Tensor", |it| it.get("n").map(<[Tensor]>::to_vec))?;
    assert!(wrong_kind.call(Vec::new()).unwrap_err().to_string().contains("`int n` is no"));
    let no_result = register("a::none() -> Tensor", |_| Ok(Vec::new()))?;
    assert!(no_result.call(Vec::new()).unwrap_err().to_string().contains("gave 0 tensors"));
    assert!(refusal("a::none() -> Tensor").contains("already"));

    register("a::flat(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor", |it| {
        Ok(vec![it.get::<&Tensor>("input")?.ravel()?])
    })?;
    let program = edited("tied", &[("aten.linear.default", "a.flat.default")])?;
    let message = program.run(recorded("tied").0).unwrap_err().to_string();
    assert!(message.contains("result 0 of a::flat: it is float32 ["), "{message}");
    Ok(())
}
