//! A dispatch mode that logs every operator call, views included.

use std::sync::{Arc, Mutex};

use aten_native::dispatch::{Call, DispatchMode, Returned};
use aten_native::{Device, Result, ScalarType, Tensor, TensorImpl, modes};

#[derive(Default)]
struct Log(Mutex<Vec<String>>);

fn describe(tensor: &TensorImpl) -> String {
    format!("{}{:?}", tensor.dtype(), tensor.sizes().unwrap_or_default())
}

impl DispatchMode for Log {
    fn dispatch(&self, call: Call<'_>) -> Result<Returned> {
        let inputs: Vec<_> = call.tensors().map(describe).collect();
        let mut line = format!("{}({})", call.name(), inputs.join(", "));
        let returned = call.forward()?;
        if let Returned::Tensor(output) = &returned {
            line += &format!(" -> {}", describe(output));
        }
        self.0.lock().unwrap().push(line);
        Ok(returned)
    }
}

fn main() -> Result<()> {
    let log = Arc::new(Log::default());
    let scope = modes::push(log.clone());
    let images = Tensor::zeros([2, 4, 4, 3], ScalarType::Byte, Device::CPU)?;
    let planes = images.permute([0, 3, 1, 2])?.to_dtype(ScalarType::Half)?;
    planes.select(1, 0)?.fill_(1)?;
    drop(scope);
    planes.contiguous()?;

    let lines = log.0.lock().unwrap();
    println!("{}", lines.join("\n"));
    assert_eq!(
        *lines,
        [
            "zeros() -> uint8[2, 4, 4, 3]",
            "permute(uint8[2, 4, 4, 3]) -> uint8[2, 3, 4, 4]",
            "to(uint8[2, 3, 4, 4]) -> float16[2, 3, 4, 4]",
            "select(float16[2, 3, 4, 4]) -> float16[2, 4, 4]",
            "fill_(float16[2, 4, 4])",
        ]
    );
    Ok(())
}

#[test]
fn runs() -> Result<()> {
    main()
}
