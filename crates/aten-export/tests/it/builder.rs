//! Traces calls of operators into an archive, as `torch.export` would.

use aten_export::aten_native::dispatch::{Returned, Value};
use aten_export::aten_native::registry;
use aten_export::{ScalarType, Tensor};
use serde_json::{Map, Value as Json, json};
use tempfile::NamedTempFile;

use crate::edits::Members;
use crate::support::zipped;

#[derive(Clone, Debug)]
pub enum Argument {
    /// The value with this number.
    At(usize),
    Int(i64),
    Ints(Vec<i64>),
    Float(f64),
    Bool(bool),
    Text(&'static str),
    Absent,
}

#[derive(Default)]
pub struct Builder {
    /// As the calls so far have left them.
    pub values: Vec<Tensor>,
    /// Copies of the caller's, as they started.
    pub inputs: Vec<(String, Tensor)>,
    placeholders: Vec<Json>,
    specs: Vec<Json>,
    pub nodes: Vec<Json>,
    metas: Map<String, Json>,
    weights: Map<String, Json>,
    members: Members,
}

fn named(number: usize) -> Json {
    json!({"as_tensor": {"name": format!("v{number}")}})
}

fn meta(tensor: &Tensor) -> Json {
    let list = |list: &[i64]| list.iter().map(|it| json!({"as_int": it})).collect::<Vec<_>>();
    let dtype = if tensor.dtype() == ScalarType::Bool { 12 } else { 7 };
    json!({"dtype": dtype, "sizes": list(tensor.sizes().unwrap()), "strides": list(tensor.strides().unwrap()), "storage_offset": {"as_int": 0}, "layout": 7})
}

impl Builder {
    fn push(&mut self, tensor: Tensor) -> usize {
        self.metas.insert(format!("v{}", self.values.len()), meta(&tensor));
        self.values.push(tensor);
        self.values.len() - 1
    }

    pub fn input(&mut self, tensor: Tensor) -> usize {
        let number = self.values.len();
        self.placeholders.push(named(number));
        self.specs.push(json!({"user_input": {"arg": named(number)}}));
        self.inputs.push((format!("v{number}"), tensor.deep_clone().unwrap()));
        self.push(tensor)
    }

    /// A row-major tensor of `f32`.
    pub fn weight(&mut self, tensor: Tensor) -> usize {
        let (number, name) = (self.values.len(), format!("w{}", self.values.len()));
        self.placeholders.push(named(number));
        self.specs.push(json!({"parameter": {"parameter_name": name}}));
        self.members.insert(
            format!("data/weights/{name}"),
            tensor.to_vec::<f32>().unwrap().into_iter().flat_map(f32::to_le_bytes).collect(),
        );
        self.weights.insert(
            name.clone(),
            json!({"path_name": name, "use_pickle": false, "tensor_meta": meta(&tensor)}),
        );
        self.push(tensor)
    }

    /// The number of its first result, unless the operator refuses the call.
    pub fn call(&mut self, name: &str, arguments: &[Argument]) -> Option<usize> {
        let name = if name.contains("::") { name.to_owned() } else { format!("aten::{name}") };
        let overload = registry::find(name.trim_end_matches(".default")).unwrap();
        let (values, encoded): (Vec<_>, Vec<_>) = arguments
            .iter()
            .map(|argument| match argument {
                Argument::At(number) => {
                    (Value::Tensor(self.values[*number].as_impl()), named(*number))
                }
                Argument::Int(it) => (Value::Int(*it), json!({"as_int": it})),
                Argument::Ints(it) => (Value::Ints(it), json!({"as_ints": it})),
                Argument::Float(f64::NEG_INFINITY) => {
                    (Value::Float(f64::NEG_INFINITY), json!({"as_float": "-Infinity"}))
                }
                Argument::Float(it) => (Value::Float(*it), json!({"as_float": it})),
                Argument::Bool(it) => (Value::Bool(*it), json!({"as_bool": it})),
                Argument::Text(it) => (Value::Text(it), json!({"as_string": it})),
                Argument::Absent => (Value::None, json!({"as_none": true})),
            })
            .unzip();
        let results = match overload.call(values).ok()? {
            Returned::Tensor(tensor) => vec![tensor],
            Returned::Tensors(tensors) => tensors,
            other => panic!("{other:?}"),
        };
        let numbers: Vec<_> =
            results.into_iter().map(|it| self.push(it.try_into().unwrap())).collect();
        let inputs: Vec<_> = overload
            .schema()
            .parameters()
            .iter()
            .zip(encoded)
            .map(|(it, arg)| json!({"name": it.name(), "arg": arg}))
            .collect();
        let outputs: Vec<_> = numbers.iter().map(|&it| named(it)).collect();
        self.nodes.push(json!({"target": format!("torch.ops.{}", name.replace("::", ".")), "inputs": inputs, "outputs": outputs}));
        Some(numbers[0])
    }

    pub fn save(&self, results: &[usize]) -> NamedTempFile {
        let outputs: Vec<_> = results.iter().map(|&it| named(it)).collect();
        let graph = json!({"inputs": self.placeholders, "outputs": outputs, "nodes": self.nodes, "tensor_values": self.metas});
        let signature = json!({"input_specs": self.specs, "output_specs": vec![json!({"user_output": {}}); results.len()]});
        let module = json!({"graph": graph, "signature": signature, "module_call_graph": []});
        let documents = [
            ("archive_format", json!("pt2")),
            (
                "models/model.json",
                json!({"graph_module": module, "range_constraints": {}, "schema_version": {"major": 8, "minor": 20}}),
            ),
            ("data/weights/model_weights_config.json", json!({"config": self.weights})),
            ("data/constants/model_constants_config.json", json!({"config": {}})),
        ];
        let mut members = self.members.clone();
        members.extend(documents.map(|(name, it)| (name.to_owned(), it.to_string().into_bytes())));
        zipped(&members)
    }
}
