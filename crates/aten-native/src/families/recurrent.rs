//! Recurrent layers, a step at a time.

use c10_core::{Result, ScalarType, bail, ensure};

use super::common::{check_rank, sizes_of};
use super::products::linear;
use super::random::dropout;
use crate::Tensor;
use crate::declare::operators;
use crate::prepared::PackedMatrix;

operators! {
    //! # Recurrent layers

    /// An LSTM, as `torch.lstm`: the outputs, and the last hidden and cell states. `parameters` are
    /// a module's, in their order.
    "lstm.input" functional lstm(
        x: Tensor, state: Tensors, parameters: Tensors, has_biases: bool, layers: i64, dropout: f64,
        train: bool, bidirectional: bool, batch_first: bool
    ) -> Three {
        let stack = Stack {
            cell: Cell::Lstm,
            has_biases,
            layers,
            dropout: (dropout, train),
            bidirectional,
            batch_first,
        };
        stack
            .run(x, state, parameters)
            .map(|(out, state)| (out, state[0].clone(), state[1].clone()))
    }
    /// A GRU, as `torch.gru`: the outputs, and the last state.
    "gru.input" functional gru(
        x: Tensor, state: Tensor, parameters: Tensors, has_biases: bool, layers: i64, dropout: f64,
        train: bool, bidirectional: bool, batch_first: bool
    ) -> Two {
        let stack = Stack {
            cell: Cell::Gru,
            has_biases,
            layers,
            dropout: (dropout, train),
            bidirectional,
            batch_first,
        };
        stack.run_with_one_state(x, state, parameters)
    }
    /// An Elman network with `tanh`, as `torch.rnn_tanh`: the outputs, and the last state.
    "rnn_tanh.input" functional rnn_tanh(
        x: Tensor, state: Tensor, parameters: Tensors, has_biases: bool, layers: i64, dropout: f64,
        train: bool, bidirectional: bool, batch_first: bool
    ) -> Two {
        let stack = Stack {
            cell: Cell::Tanh,
            has_biases,
            layers,
            dropout: (dropout, train),
            bidirectional,
            batch_first,
        };
        stack.run_with_one_state(x, state, parameters)
    }
    /// An Elman network with `relu`, as `torch.rnn_relu`: the outputs, and the last state.
    "rnn_relu.input" functional rnn_relu(
        x: Tensor, state: Tensor, parameters: Tensors, has_biases: bool, layers: i64, dropout: f64,
        train: bool, bidirectional: bool, batch_first: bool
    ) -> Two {
        let stack = Stack {
            cell: Cell::Relu,
            has_biases,
            layers,
            dropout: (dropout, train),
            bidirectional,
            batch_first,
        };
        stack.run_with_one_state(x, state, parameters)
    }
    "lstm_cell" (
        x: Tensor, state: Tensors, w_ih: Tensor, w_hh: Tensor, b_ih: Option<Tensor>,
        b_hh: Option<Tensor>
    ) -> Tensors {
        Cell::Lstm.step(&linear(x, w_ih, b_ih)?, state, |it| linear(it, w_hh, b_hh))
    }
    "gru_cell" (
        x: Tensor, state: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Option<Tensor>,
        b_hh: Option<Tensor>
    ) -> Tensor {
        Ok(Cell::Gru
            .step(&linear(x, w_ih, b_ih)?, std::slice::from_ref(state), |it| linear(it, w_hh, b_hh))?
            .remove(0))
    }
    "rnn_tanh_cell" (
        x: Tensor, state: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Option<Tensor>,
        b_hh: Option<Tensor>
    ) -> Tensor {
        Ok(Cell::Tanh
            .step(&linear(x, w_ih, b_ih)?, std::slice::from_ref(state), |it| linear(it, w_hh, b_hh))?
            .remove(0))
    }
    "rnn_relu_cell" (
        x: Tensor, state: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Option<Tensor>,
        b_hh: Option<Tensor>
    ) -> Tensor {
        Ok(Cell::Relu
            .step(&linear(x, w_ih, b_ih)?, std::slice::from_ref(state), |it| linear(it, w_hh, b_hh))?
            .remove(0))
    }
}

/// With this many, packing the weights of the state pays.
const MANY_STEPS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Lstm,
    Gru,
    Tanh,
    Relu,
}

fn can_be_packed(weight: &Tensor, bias: Option<&Tensor>) -> bool {
    let is_plain = |it: &Tensor, rank| {
        it.dim() == rank && it.dtype() == ScalarType::Float && it.device().is_cpu()
    };
    is_plain(weight, 2)
        && bias.is_none_or(|it| is_plain(it, 1) && it.size(0).ok() == weight.size(0).ok())
}

fn gates<const N: usize>(x: &Tensor) -> Result<[Tensor; N]> {
    let split = x.unflatten(-1, [N as i64, x.size(-1)? / N as i64])?.unbind(-2)?;
    split.try_into().or_else(|_| bail!(Shape, "the weights make no {N} gates"))
}

impl Cell {
    /// The next state. `input` has been through its weights, and `weigh` applies those of the state.
    fn step(
        self,
        input: &Tensor,
        state: &[Tensor],
        weigh: impl Fn(&Tensor) -> Result<Tensor>,
    ) -> Result<Vec<Tensor>> {
        let wanted = if self == Self::Lstm { 2 } else { 1 };
        ensure!(
            state.len() == wanted,
            InvalidArgument,
            "the state has {} tensors, not {wanted}",
            state.len()
        );
        let hidden = weigh(&state[0])?;
        Ok(match self {
            Self::Tanh => vec![input.add(hidden)?.tanh()?],
            Self::Relu => vec![input.add(hidden)?.relu()?],
            Self::Gru => {
                let ([reset, update, new], [old_reset, old_update, old_new]) =
                    (gates(input)?, gates(&hidden)?);
                let new = new.addcmul(&reset.add(old_reset)?.sigmoid()?, &old_new)?.tanh()?;
                vec![new.lerp(&state[0], update.add(old_update)?.sigmoid()?)?]
            }
            Self::Lstm => {
                let [let_in, keep, new, let_out] = gates(&input.add(hidden)?)?;
                let cell =
                    keep.sigmoid()?.mul(&state[1])?.addcmul(&let_in.sigmoid()?, &new.tanh()?)?;
                vec![let_out.sigmoid()?.mul(cell.tanh()?)?, cell]
            }
        })
    }
}

struct Stack {
    cell: Cell,
    has_biases: bool,
    layers: i64,
    dropout: (f64, bool),
    bidirectional: bool,
    batch_first: bool,
}

impl Stack {
    fn run_with_one_state(
        &self,
        x: &Tensor,
        state: &Tensor,
        parameters: &[Tensor],
    ) -> Result<(Tensor, Tensor)> {
        let (out, state) = self.run(x, std::slice::from_ref(state), parameters)?;
        Ok((out, state[0].clone()))
    }

    fn run(
        &self,
        x: &Tensor,
        start: &[Tensor],
        parameters: &[Tensor],
    ) -> Result<(Tensor, Vec<Tensor>)> {
        check_rank(x, 3, 3)?;
        let directions = 1 + usize::from(self.bidirectional);
        let (cells, least) = (
            (self.layers.max(1) as usize).saturating_mul(directions),
            if self.has_biases { 4 } else { 2 },
        );
        // One more is the projection of an LSTM's output.
        let each = parameters.len() / cells;
        let fits = parameters.len().is_multiple_of(cells)
            && (each == least || each == least + 1 && self.cell == Cell::Lstm);
        ensure!(
            fits,
            InvalidArgument,
            "{} parameters are not those of {} layers",
            parameters.len(),
            self.layers
        );
        for state in start {
            ensure!(
                sizes_of::<3>(state, "a state")?[0] == cells as i64,
                Shape,
                "a state is not for {cells} cells"
            );
        }
        let (mut x, mut ends) =
            (if self.batch_first { x.transpose(0, 1)? } else { x.clone() }, Vec::new());
        for layer in parameters.chunks(each * directions) {
            if !ends.is_empty() {
                x = dropout(&x, self.dropout.0, self.dropout.1)?;
            }
            let mut halves = Vec::new();
            for (own, is_reversed) in layer.chunks(each).zip([false, true]) {
                let mut state = start
                    .iter()
                    .map(|it| it.select(0, ends.len() as i64))
                    .collect::<Result<Vec<_>>>()?;
                let bias = |index: usize| own.get(index).filter(|_| self.has_biases);
                let mut steps = linear(&x, &own[0], bias(2))?.unbind(0)?;
                let count = steps.len();
                let is_worth_packing = count >= MANY_STEPS && can_be_packed(&own[1], bias(3));
                let packed =
                    is_worth_packing.then(|| PackedMatrix::new(&own[1].t()?)).transpose()?;
                let weigh = |hidden: &Tensor| match &packed {
                    Some(packed) => packed.apply(hidden, bias(3), None, None),
                    None => linear(hidden, &own[1], bias(3)),
                };
                for time in (0..count).map(|it| if is_reversed { count - 1 - it } else { it }) {
                    state = self.cell.step(&steps[time], &state, weigh)?;
                    if let Some(projection) = own.get(least) {
                        state[0] = linear(&state[0], projection, None)?;
                    }
                    steps[time] = state[0].clone();
                }
                halves.push(Tensor::stack(&steps, 0)?);
                ends.push(state);
            }
            x = Tensor::cat(&halves, 2)?;
        }
        let stacked = |part: usize| {
            Tensor::stack(&ends.iter().map(|it| it[part].clone()).collect::<Vec<_>>(), 0)
        };
        Ok((
            if self.batch_first { x.transpose(0, 1)? } else { x },
            (0..start.len()).map(stacked).collect::<Result<_>>()?,
        ))
    }
}
