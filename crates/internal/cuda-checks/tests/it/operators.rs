//! What the recorded cases do not reach: streams, indices, pinned and foreign memory, and failures.

use aten_native::ScalarType::{Double, Float, Half, Int, Long};
use aten_native::cuda::{self, Stream};
use aten_native::{Device, ErrorKind, PadSide, Result, Tensor};

use crate::{GPU, with_driver};

fn matrix(device: Device) -> Result<Tensor> {
    Tensor::arange(0, 24, 1, Float, device)?.view([4, 6])
}

fn list(indices: &[i64], like: &Tensor) -> Result<Tensor> {
    Tensor::from_slice(indices, [indices.len() as i64])?.to_device(like.device())
}

fn ragged(x: &Tensor) -> Result<Tensor> {
    Tensor::nested(&[x.narrow(0, 0, 1)?, x.narrow(0, 1, 0)?, x.narrow(0, 1, 3)?])
}

type Operator = fn(&Tensor) -> Result<Tensor>;

/// Each reads a matrix, and some write it. Together they use every method of the engine.
const OPERATORS: [Operator; 15] = [
    |x| x.mul(2)?.add_(x).and_then(|()| x.sum(0)),
    |x| x.neg_().map(|()| x.clone()),
    |x| x.matmul(&x.t()?),
    |x| x.index_add(0, &list(&[3, -1], x)?.abs()?, &x.narrow(0, 0, 2)?),
    |x| x.t()?.to_dtype(Half),
    |x| x.select(1, 2)?.fill_(-1).map(|()| x.clone()),
    |x| x.narrow(1, 1, 5)?.copy_(&x.narrow(1, 0, 5)?).map(|()| x.clone()),
    |x| Tensor::cat(&[x.clone(), x.to_dtype(Double)?], 1),
    |x| x.index_select(1, &list(&[5, 0, 5], x)?),
    |x| x.index_copy_(0, &list(&[3, 1, 3], x)?, &x.narrow(0, 0, 3)?).map(|()| x.clone()),
    |x| ragged(x)?.to_padded_with(9, PadSide::Left, None),
    |x| Tensor::full([1], x.equal(&Tensor::zeros([4, 6], Int, x.device())?)?, Int, x.device()),
    |x| x.neg_view()?.deep_clone(),
    |x| x.copy_(&matrix(Device::CPU)?.select(1, 3)?.unsqueeze(1)?).map(|()| x.clone()),
    |x| {
        let host = Tensor::ones([6, 9], Int, Device::CPU)?;
        host.slice(1, 1, None, 2)?.copy_(&x.t()?).map(|()| host)
    },
];

fn values(tensor: &Tensor) -> Result<Vec<f64>> {
    tensor.to(Double, Device::CPU)?.to_vec()
}

fn on<T>(stream: &Stream, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let _scope = stream.enter()?;
    work()
}

/// The operator's input comes from a second stream, and is overwritten on a third.
fn across_streams(operator: Operator) -> Result<Vec<f64>> {
    let (x, source) = (Tensor::zeros([4, 6], Float, GPU)?, matrix(GPU)?);
    let [before, during, after] = [Stream::new(GPU)?, Stream::new(GPU)?, Stream::new(GPU)?];
    on(&before, || x.copy_(&source))?;
    let result = on(&during, || operator(&x))?;
    if !result.storage()?.is_alias_of(x.storage()?) {
        on(&after, || x.fill_(7).and_then(|()| after.synchronize()))?;
    }
    values(&result)
}

#[test]
fn every_operator_is_ordered_across_streams() -> Result<()> {
    with_driver(|_| {
        for (row, operator) in OPERATORS.into_iter().enumerate() {
            let expected = values(&operator(&matrix(Device::CPU)?)?)?;
            assert_eq!(across_streams(operator)?, expected, "row {row}");
        }
        Ok(())
    })
}

#[test]
fn a_failing_driver_gives_an_error_or_the_right_answer_and_no_leak() -> Result<()> {
    with_driver(|standin| {
        let Some(standin) = standin else { return Ok(()) };
        for operator in OPERATORS {
            let expected = across_streams(operator)?;
            for nth in 1.. {
                standin.fail_call(nth);
                let outcome = across_streams(operator);
                let reached = standin.fail_call(0) == 0;
                match outcome {
                    Ok(got) => assert_eq!(got, expected, "{:?}", standin.failed_call()),
                    Err(error) => assert_eq!(error.kind(), ErrorKind::Device),
                }
                if !reached {
                    break;
                }
            }
            cuda::empty_cache()?;
            assert_eq!(standin.counters().live_objects, 0);
        }
        Ok(())
    })
}

#[test]
fn ragged_and_indexed_copies_are_one_launch() -> Result<()> {
    with_driver(|standin| {
        let x = matrix(GPU)?;
        let (batch, slots) = (ragged(&x)?, Tensor::from_vec(vec![2i64, 0], [2])?);
        let (padded, narrow_slots) = (batch.to_padded(0)?, slots.to_dtype(Int)?);
        let (rows, on_device) = (Tensor::ones([2, 6], Float, GPU)?, slots.to_device(GPU)?);
        let operators: [&dyn Fn() -> Result<()>; 7] = [
            &|| x.index_select(0, &on_device).map(drop),
            &|| ragged(&x).map(drop),
            &|| batch.to_padded(-1).map(drop),
            &|| {
                Tensor::nested_from_padded(&padded, batch.nested_layout()?, PadSide::Right)
                    .map(drop)
            },
            &|| x.index_select(0, &slots).map(drop),
            &|| x.index_select(1, &narrow_slots).map(drop),
            &|| x.index_copy_(0, &slots, &rows),
        ];
        for (row, operator) in operators.into_iter().enumerate() {
            let launches = || standin.map(|standin| standin.counters().launches);
            let before = launches();
            operator()?;
            assert_eq!(launches(), before.map(|count| count + 1), "row {row}");
        }
        Ok(())
    })
}

#[test]
fn a_step_with_pinned_data_and_host_indices_never_blocks_the_host() -> Result<()> {
    with_driver(|standin| {
        let (cache, staging) = (matrix(GPU)?, Tensor::empty_pinned([2, 6], Float)?);
        let slots = Tensor::from_vec(vec![3i64, 1], [2])?;
        staging.stack_(
            &[matrix(Device::CPU)?.select(0, 0)?, Tensor::ones([6], Long, Device::CPU)?],
            0,
        )?;
        let host_waits = || standin.map(|standin| standin.counters().host_waits);
        let before = host_waits();
        cache.index_copy_(0, &slots, &staging.to_device(GPU)?)?;
        assert_eq!(host_waits(), before);
        assert_eq!(cache.select(1, 5)?.to_vec::<f32>()?, [5., 1., 17., 5.]);
        Ok(())
    })
}

#[test]
fn pinning_copies_once_and_keeps_the_layout() -> Result<()> {
    with_driver(|_| {
        let source = matrix(Device::CPU)?.t()?;
        let pinned = source.pin_memory()?;
        assert!(pinned.is_pinned() && !source.is_pinned() && pinned.equal(&source)?);
        assert_eq!(pinned.strides()?, source.strides()?);
        assert!(pinned.pin_memory()?.storage()?.is_alias_of(pinned.storage()?));
        let batch = ragged(&source)?;
        let pinned = batch.pin_memory()?;
        assert!(pinned.is_pinned());
        assert_eq!(values(&pinned.to_device(GPU)?.to_padded(0)?)?, values(&batch.to_padded(0)?)?);
        assert_eq!(matrix(GPU)?.pin_memory().unwrap_err().kind(), ErrorKind::Device);
        Ok(())
    })
}

#[test]
fn misaligned_foreign_memory_works_in_operators_and_is_refused_to_kernels() -> Result<()> {
    with_driver(|_| {
        let (stream, owner) = (Stream::current(GPU)?, Tensor::zeros([25], Float, GPU)?);
        let pointer =
            std::ptr::without_provenance_mut(owner.read_on(&stream)?.device_ptr() as usize + 1);
        stream.synchronize()?;
        // SAFETY: the owner keeps the memory, and nothing else uses it.
        let x = unsafe { Tensor::from_blob(pointer, [4, 6], None, Float, Device::CUDA, owner) }?;
        for operator in OPERATORS {
            x.copy_(&matrix(GPU)?)?;
            assert_eq!(values(&operator(&x)?)?, values(&operator(&matrix(Device::CPU)?)?)?);
        }
        assert_eq!(x.write_on(&stream)?.info32().unwrap_err().kind(), ErrorKind::Misaligned);
        assert_eq!(ragged(&x)?.read_on(&stream).unwrap_err().kind(), ErrorKind::Unsupported);
        Ok(())
    })
}

#[test]
fn the_last_device_works_beside_the_first() -> Result<()> {
    with_driver(|_| {
        let last = Device::cuda(cuda::device_count() as u8 - 1);
        for operator in OPERATORS {
            let moved = matrix(GPU)?.to_device(last)?;
            let expected = values(&operator(&matrix(Device::CPU)?)?)?;
            assert_eq!(values(&operator(&moved)?.to_device(GPU)?)?, expected);
        }
        let mixed = Tensor::cat(&[matrix(GPU)?, matrix(last)?], 0);
        assert_eq!(
            mixed.err().map(|error| error.kind()),
            (last != GPU).then_some(ErrorKind::Device)
        );
        let _scope = cuda::enter_device(last)?;
        assert_eq!(matrix(Device::CUDA)?.device(), last);
        Ok(())
    })
}
