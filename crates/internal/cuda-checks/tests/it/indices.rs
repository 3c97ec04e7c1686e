//! Indices that stay on the device, and the errors that they give later.

use aten_native::ScalarType::Float;
use aten_native::cuda::Stream;
use aten_native::{Device, ErrorKind, Result, Tensor, functional};

use crate::{GPU, with_driver};

fn matrix() -> Result<Tensor> {
    Tensor::arange(0, 24, 1, Float, GPU)?.view([4, 6])
}

fn list(indices: &[i64]) -> Result<Tensor> {
    Tensor::from_slice(indices, [indices.len() as i64])?.to_device(GPU)
}

/// Each takes a matrix and two indices for its rows.
const INDEXERS: [fn(&Tensor, &Tensor) -> Result<Tensor>; 8] = [
    |x, index| x.index_select(0, index),
    |x, index| functional::embedding(index, x),
    |x, index| x.index(&[Some(index), Some(index)]),
    |x, index| x.gather(0, &index.unsqueeze(1)?),
    |x, index| x.scatter(0, &index.unsqueeze(1)?, 1.5),
    |x, index| x.index_add(0, index, &x.narrow(0, 0, 2)?),
    |x, index| x.index_put(&[Some(index)], &x.select(0, 0)?),
    |_, index| functional::one_hot(index, 4),
];

#[test]
fn the_host_does_not_wait_for_indices_and_a_bad_one_fails_what_is_read() -> Result<()> {
    with_driver(|standin| {
        // Freeing exact allocations waits.
        aten_native::cuda::set_memory_caching(true);
        let (x, good, bad) = (matrix()?, list(&[3, 1])?, list(&[1, 4])?);
        for (row, indexer) in INDEXERS.into_iter().enumerate() {
            let waits = || standin.map(|it| it.counters().host_waits);
            let before = waits();
            let (right, wrong) = (indexer(&x, &good)?, indexer(&x, &bad)?.add(1)?.sum(..)?);
            assert_eq!(waits(), before, "row {row}");

            let wanted = indexer(&x.to_device(Device::CPU)?, &good.to_device(Device::CPU)?)?;
            assert!(right.to_device(Device::CPU)?.equal(&wanted)?, "row {row}");
            let error = wrong.to_device(Device::CPU).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::OutOfRange, "row {row}");
            assert!(error.to_string().contains("index 4 is out of range"), "row {row}: {error}");
        }
        Ok(())
    })
}

#[test]
fn each_way_of_reading_reports_it() -> Result<()> {
    with_driver(|_| {
        let wrong = || matrix()?.index_select(0, &list(&[-1])?)?.narrow(1, 0, 1);
        let other = Stream::new(GPU)?;
        let errors = [
            wrong()?.item::<f32>().map(drop),
            wrong()?.to_vec::<f32>().map(drop),
            wrong()?.equal(&matrix()?.narrow(0, 0, 1)?.narrow(1, 0, 1)?).map(drop),
            wrong()?.nonzero().map(drop),
            wrong()
                .and_then(|it| other.enter().and_then(|_scope| it.neg()?.to_vec::<f32>()))
                .map(drop),
        ];
        assert_eq!(errors.map(|it| it.unwrap_err().kind()), [ErrorKind::OutOfRange; 5]);
        Ok(())
    })
}

#[test]
fn a_write_with_a_bad_index_changes_nothing() -> Result<()> {
    with_driver(|_| {
        let (x, rows) = (matrix()?, Tensor::zeros([300, 6], Float, GPU)?);
        let on_host =
            x.index_copy_(0, &Tensor::from_vec(vec![0i64, 4], [2])?, &rows.narrow(0, 0, 2)?);
        assert_eq!(on_host.unwrap_err().kind(), ErrorKind::OutOfRange);
        // More than a block of indices takes other launches.
        for count in [2, 300] {
            let mut indices = vec![0; count];
            indices[count - 1] = 4;
            x.index_copy_(0, &list(&indices)?, &rows.narrow(0, 0, count as i64)?)?;
            assert_eq!(x.to_vec::<f32>().unwrap_err().kind(), ErrorKind::OutOfRange);
            assert!(x.equal(&matrix()?)?);
        }
        Ok(())
    })
}
