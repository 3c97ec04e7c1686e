//! What holds of the registry's operators, beyond the values that the recorded cases check.

use std::sync::{Arc, Mutex};

use aten_native::dispatch::{Call, Returned, Value};
use aten_native::{functional as F, *};

use crate::{counting, refusal, values};

#[test]
fn the_first_program_of_a_new_user_runs() -> Result<()> {
    let x = Tensor::from_vec(vec![1f32, 2., 3., 4., 5., 6.], [2, 3])?;
    let weights = (x.matmul(&x.t()?)? / 8.0)?.softmax(-1)?;
    assert_eq!(weights.argmax(-1)?.to_vec::<i64>()?, [1, 1]);
    x.i((.., 1..))?.mul_(10)?;
    assert_eq!(x.sum(0)?.to_vec::<f32>()?, [5., 70., 90.]);
    let larger = (&x - x.flip([1])?)?.gt(0)?;
    assert_eq!(larger.sum(..)?.item::<i64>()?, 2);
    Ok(())
}

#[test]
fn each_schema_is_read_and_belongs_to_one_overload() {
    let lines =
        include_str!("../../src/declare/schemas.txt").lines().filter(|it| it.contains("aten::"));
    assert_eq!(registry::all().count(), lines.count());
    for overload in registry::all() {
        assert_eq!(overload.schema().name(), overload.name());
        assert!(std::ptr::eq(registry::find(overload.name()).unwrap(), overload));
    }
}

#[test]
fn a_mode_sees_each_call_once_under_its_aten_name() -> Result<()> {
    let (x, seen) =
        (counting([2, 3]).to_dtype(ScalarType::Float)?, Arc::new(Mutex::new(Vec::new())));
    let log = seen.clone();
    let _mode = modes::push(Arc::new(move |call: Call<'_>| {
        log.lock().unwrap().push((call.name(), call.args.len()));
        call.forward()
    }));
    x.add(&x)?.var(1)?.mul_(2)?;
    F::gelu(&x)?;
    let wanted = [
        ("aten::add.Tensor", 3),
        ("aten::var.correction", 4),
        ("aten::mul_.Scalar", 2),
        ("aten::gelu", 2),
    ];
    assert_eq!(*seen.lock().unwrap(), wanted);
    Ok(())
}

#[test]
fn a_kernel_of_ones_own_replaces_ours() -> Result<()> {
    let operator = registry::find("aten::flipud").unwrap().operator();
    operator
        .register(c10_core::DispatchKey::Meta, |_, _| Ok(Returned::Tensor(counting([1]).into())))?;
    assert_eq!(values(&counting([3]).to_device(Device::META)?.flipud()?), [0]);
    assert_eq!(values(&counting([3]).flipud()?), [2, 1, 0]);
    Ok(())
}

#[test]
fn an_out_tensor_is_resized_only_if_it_is_lent_mutably() -> Result<()> {
    let (x, mut out) = (counting([2, 2]), TensorImpl::from(counting([0])));
    let neg = registry::find("aten::neg.out").unwrap();
    assert_eq!(
        refusal(neg.call(vec![Value::Tensor(x.as_impl()), Value::Tensor(&out)])),
        ErrorKind::Shape
    );
    neg.call(vec![Value::Tensor(x.as_impl()), Value::TensorMut(&mut out)])?;
    assert_eq!(values(&out.try_into()?), [0, -1, -2, -3]);
    Ok(())
}

#[test]
fn in_place_operands_are_read_first_or_refused() -> Result<()> {
    let x = counting([2, 2]);
    x.add_(&x)?;
    x.add_(x.i(0)?.expand([2, 2])?)?;
    assert_eq!((values(&x), x.version()), (vec![0, 4, 4, 8], Some(2)));
    assert_eq!(refusal(x.add_(x.t()?)), ErrorKind::Overlap);
    assert_eq!(refusal(x.i(0)?.expand([2, 2])?.add_(1)), ErrorKind::Overlap);
    let _guard = x.read::<i64>()?;
    assert_eq!((refusal(x.add_(1)), x.version()), (ErrorKind::Busy, Some(2)));
    Ok(())
}

#[test]
fn misaligned_and_lazy_operands_give_their_values() -> Result<()> {
    let bytes: &'static [u8] = Vec::leak([&[0][..], &[2f32.to_le_bytes(); 4].concat()].concat());
    let twos =
        Tensor::from_storage(Storage::from_owner(&bytes[1..]), ScalarType::Float, 0, [2, 2], None)?;
    assert_eq!(values(&twos.matmul(&twos.neg_view()?)?.add(&twos)?), [-6; 4]);
    assert_eq!(refusal(twos.add_(1)), ErrorKind::ReadOnly);
    Ok(())
}

#[test]
fn symbolic_sizes_pass_through() -> Result<()> {
    let n = ShapeEnv::new().symbol("n", 2.., None)?;
    let x = Tensor::empty_symint(
        [n.clone(), 4.into()],
        ScalarType::Half,
        Device::META,
        MemoryFormat::Contiguous,
    )?;
    let (row, ids) = (x.new_ones([4])?, x.argmax(1)?);
    for (result, wanted) in [
        (x.add(&row)?.gt(0)?, "bool [n, 4]"),
        (x.mean_with(1, true, None)?, "float16 [n, 1]"),
        (x.var(0)?, "float16 [4]"),
        (x.matmul(&x.t()?)?, "float16 [n, n]"),
        (F::linear(&x, &x.new_zeros([7, 4])?, None)?, "float16 [n, 7]"),
        (Tensor::cat(&[x.clone(), x.zeros_like()?], 0)?, "float16 [2*n, 4]"),
        (Tensor::stack(&[x.clone(), x.clone()], 1)?, "float16 [n, 2, 4]"),
        (row.index_select(0, &ids)?, "float16 [n]"),
    ] {
        assert_eq!(format!("{} {:?}", result.dtype(), result.sym_sizes()?), wanted);
    }
    let Returned::Tensor(ones) = registry::find("aten::ones").unwrap().call(vec![
        Value::SymInts(&[n]),
        Value::None,
        Value::None,
        Value::Device(Device::META),
    ])?
    else {
        panic!()
    };
    assert!(ones.is_symbolic());
    Ok(())
}

#[test]
fn a_long_sum_keeps_its_digits() -> Result<()> {
    let tenths = Tensor::full([1 << 22], 0.1, ScalarType::Float, Device::CPU)?;
    for sum in [tenths.sum(..)?, tenths.view([-1, 2])?.sum(0)?.sum(0)?] {
        assert!(
            (sum.item::<f64>()? / (f64::from(0.1f32) * f64::from(1 << 22)) - 1.0).abs() < 1e-6,
            "{sum:.10}"
        );
    }
    let ones = Tensor::ones([4096], ScalarType::BFloat16, Device::CPU)?;
    assert_eq!((ones.sum(..)?.item::<f32>()?, ones.dot(&ones)?.item::<f32>()?), (4096.0, 4096.0));
    Ok(())
}

#[test]
fn results_do_not_depend_on_the_number_of_threads() -> Result<()> {
    let _seeded = Generator::new(1).enter();
    let (x, weight) = (Tensor::randn([1, 4, 130, 260])?, Tensor::randn([9, 4, 3, 3])?);
    let narrow = x.narrow(-1, 0, 8)?;
    let results = |threads: usize| {
        set_num_threads(threads);
        let attention = F::scaled_dot_product_attention(&narrow, &narrow, &narrow);
        [
            x.sum(..),
            x.mean([0, 1, 2]),
            x.softmax(-1),
            x.i((0, 0))?.matmul(&x.i((0, 1, ..40))?.t()?),
            F::conv2d(&narrow, &weight, None),
            attention,
        ]
        .into_iter()
        .collect::<Result<Vec<_>>>()
    };
    let (alone, shared) = (results(1)?, results(5)?);
    set_num_threads(0);
    assert!(alone.iter().zip(&shared).all(|(a, b)| a.equal(b).unwrap()));
    Ok(())
}

#[test]
fn a_generator_is_a_stream_of_its_own() -> Result<()> {
    let (first, second) = (Generator::new(5), Generator::new(5));
    let draw = |generator: &Generator| {
        let _entered = generator.enter();
        Tensor::rand([3])?.to_vec::<f32>()
    };
    let start = draw(&first)?;
    assert_ne!(draw(&first)?, start);
    assert_eq!(draw(&second)?, start);
    first.manual_seed(5);
    assert_eq!(draw(&first)?, start);
    Ok(())
}

#[test]
fn small_floats_take_a_shortcut_that_gives_what_the_long_way_does() -> Result<()> {
    let all = Tensor::arange(1, 25, 1, ScalarType::Float, Device::CPU)?.view([2, 3, 4])?;
    let (a, b) = (all.select(0, 0)?, all.select(0, 1)?);
    let calls: [fn(&Tensor, &Tensor) -> Result<Tensor>; 7] = [
        |a, b| a - b,
        |a, b| a / b,
        |a, b| a.rsub(b),
        |a, b| a.lt(b),
        |a, b| a.atan2(b),
        |_, b| b.log(),
        |_, b| b.deg2rad(),
    ];
    for call in calls {
        let (short, long) = (call(&a, &b)?, call(&a, &b.t()?.contiguous()?.t()?)?);
        assert!(
            short.equal(&long)? && short.dtype() == long.dtype() && short.storage_offset()? == 0
        );
    }
    let _guard = b.write::<f32>()?;
    assert_eq!(a.add(&b).unwrap_err().kind(), ErrorKind::Busy);
    Ok(())
}

#[test]
fn vast_windows_and_expanded_operands_are_refused_or_cost_only_what_they_see() -> Result<()> {
    use aten_native::functional as F;
    let one = Tensor::ones([1, 1], ScalarType::Float, Device::CPU)?;
    for count in [1 << 45, (1 << 60) + 16] {
        let many = one.expand([count, 1])?;
        assert_eq!(
            F::scaled_dot_product_attention(&one, &many, &many).unwrap_err().kind(),
            ErrorKind::OutOfMemory
        );
        assert_eq!(
            F::adaptive_avg_pool1d(&many.t()?, [2]).unwrap_err().kind(),
            ErrorKind::OutOfMemory
        );
    }
    let (square, most) = (Tensor::from_vec(vec![1i8, 4, 3, 2], [1, 2, 2])?, i64::from(i32::MAX));
    assert_eq!(
        F::max_pool2d_with(&square, [most], [1], [most / 2], [1], false)?.to_vec::<i8>()?,
        [4; 4]
    );
    assert_eq!(
        F::max_pool2d_with(&square.i((.., ..1, ..1))?, [2], [1], [1], [2], false)?.item::<i8>()?,
        i8::MIN
    );
    let empty = one.as_strided([8, 0], [1 << 62, 1], 0)?;
    assert_eq!(empty.matmul(&one.as_strided([0, 4], [1, 1], 0)?)?.to_vec::<f32>()?, [0.; 32]);
    Ok(())
}

#[test]
fn results_that_are_streamed_past_the_caches_are_whole() -> Result<()> {
    let rows =
        Tensor::arange(0, 2100 * 1001, 1, ScalarType::Float, Device::CPU)?.view([2100, 1001])?;
    let first = rows.i(0)?;
    let starts = rows.sub(&first)?;
    assert!(starts.equal(&rows.i((.., ..1))?.expand_as(&rows)?)?);
    assert!(starts.softmax(1)?.equal(&first.zeros_like()?.softmax(0)?.expand_as(&rows)?)?);
    Ok(())
}
