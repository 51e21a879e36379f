//! The tensor as a Rust value: handles, conversions, comparison and operators.

use crate::support::*;
use wengert::ErrorKind;
use wengert::approx::{abs_diff_eq, relative_eq};
use wengert::ndarray::{Array2, arr0, array};
use wengert::prelude::*;
use wengert::{Complex, f16};

#[test]
fn rust_data_gives_the_shape_and_the_dtype() {
    let describe = |x: Tensor| (x.shape().to_vec(), x.dtype());
    assert_eq!(describe(Tensor::new(true)), (vec![], DType::Bool));
    assert_eq!(describe(Tensor::new([[[1u16; 4]; 3]; 2])), (vec![2, 3, 4], DType::U16));
    assert_eq!(describe(Tensor::new(vec![[f16::ONE; 2]; 5])), (vec![5, 2], DType::F16));
    assert_eq!(describe(Tensor::new(&[Complex::new(1.0f32, 0.0)][..])), (vec![1], DType::ComplexF32));
    assert_eq!(describe(Tensor::new([[0.0; 0]; 3])), (vec![3, 0], DType::F64));
}

#[test]
fn values_come_out_in_row_major_order_and_in_any_type() -> Result<()> {
    let x = Tensor::from_vec(vec![0i8, 1, 2, 3, 4, 5], [-1, 3])?;
    assert_eq!(x.t()?.to_vec::<f64>()?, [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]);
    assert_eq!(x.select(0, 0)?.to_vec::<bool>()?, [false, true, true]);
    assert_eq!(x.index(s![1.., 2..])?.item::<u64>()?, 5);
    assert_eq!(x.dims()?, [2, 3]);
    assert_refused(x.item::<i8>(), ErrorKind::Shape, &["item", "[2, 3]", "to_vec"]);
    assert_refused(x.dims::<3>(), ErrorKind::Shape, &["dims", "[2, 3]"]);
    assert_refused(x.size(2), ErrorKind::Shape, &["size"]);
    assert_refused(Tensor::from_vec(vec![1, 2, 3], [2, 2]), ErrorKind::Shape, &["from_vec", "[2, 2]"]);
    Ok(())
}

#[test]
fn ndarray_arrays_of_any_layout_convert_both_ways() -> Result<()> {
    let matrix = array![[1, 2, 3], [4, 5, 6]];
    assert_eq!(Tensor::from(matrix.slice(wengert::ndarray::s![..;-1, ..;2])), Tensor::new([[4, 6], [1, 3]]));
    assert_eq!(Tensor::from(matrix.t()).t()?.to_ndarray::<i32>()?, matrix.into_dyn());
    assert_eq!(Tensor::from(arr0(2.5)).to_ndarray::<f32>()?, arr0(2.5).into_dyn());
    assert_eq!(Tensor::from(Array2::<u8>::zeros((0, 4))).to_ndarray::<u8>()?.shape(), [0, 4]);
    Ok(())
}

#[test]
fn clones_and_views_share_memory_and_copies_do_not() -> Result<()> {
    let x = Tensor::zeros([2, 2], DType::I32)?;
    let shared =
        [x.clone(), x.detach(), x.t()?, x.reshape(4)?, x.contiguous()?, x.to(DType::I32)?, x.expand([3, 2, 2])?];
    let apart =
        [x.copy()?, x.to(DType::I64)?, x.add(0)?, x.sum([0; 0])?, Tensor::cat([&x], 0)?, x.zeros_like()?.copy_(&x)?];
    x.fill_(1)?;
    shared.iter().for_each(|tensor| assert_values(&tensor.min(..).unwrap(), 1));
    apart.iter().for_each(|tensor| assert_values(&tensor.max(..).unwrap(), 0));
    Ok(())
}

#[test]
fn equality_needs_the_same_shape_dtype_and_values() -> Result<()> {
    let x = Tensor::new([1.0, 1.0]);
    assert_eq!(x, Tensor::new(1.0).with_grad().expand([2])?);
    for other in [Tensor::new([1.0]), Tensor::new([1.0f32, 1.0]), Tensor::new([1.0, 2.0])] {
        assert_ne!(x, other);
    }
    assert_ne!(Tensor::new(f64::NAN), Tensor::new(f64::NAN));
    assert_eq!(Tensor::new([0.0; 0]), Tensor::new([0.0; 0]));
    Ok(())
}

#[test]
fn approximate_equality_is_absolute_or_relative() {
    let (x, near) = (Tensor::new([1000.0, f64::INFINITY]), Tensor::new([1000.1, f64::INFINITY]));
    assert!(abs_diff_eq!(x, near, epsilon = 0.2) && !abs_diff_eq!(x, near, epsilon = 0.05));
    assert!(relative_eq!(x, near, max_relative = 1e-3) && !relative_eq!(x, near, max_relative = 1e-5));
    assert!(!relative_eq!(x, Tensor::new([1000.0, 1e300]), max_relative = 1.0));
    assert!(!abs_diff_eq!(Tensor::new([1.0]), Tensor::new(1.0), epsilon = 1.0));
    assert!(!abs_diff_eq!(Tensor::new(f64::NAN), Tensor::new(f64::NAN), epsilon = f64::INFINITY));
    assert!(!abs_diff_eq!(Tensor::new(Complex::new(0.0, 1.0)), Tensor::new(Complex::new(0.0, 2.0)), epsilon = 0.5));
}

#[test]
fn operators_are_the_methods_with_a_number_on_either_side() {
    let x = Tensor::new([2, -4]);
    assert_eq!(-(&x + 1) * &x - x.clone(), Tensor::new([-8, -8]));
    assert_eq!((10 - &x) % 3, Tensor::new([2, 2]));
    assert_eq!(1.0 / &x, Tensor::new([0.5f32, -0.25]));
    assert_eq!((!&x & 6 | 1) ^ &x, Tensor::new([(!2 & 6 | 1) ^ 2, (!-4 & 6 | 1) ^ -4]));
}

#[test]
fn an_operator_panics_with_the_message_of_its_method() {
    let (a, b) = (Tensor::new([1.0, 2.0]), Tensor::new([1.0, 2.0, 3.0]));
    assert_eq!(panic_of(|| &a + &b), a.add(&b).unwrap_err().to_string());
    assert_eq!(panic_of(|| !&a), a.bitwise_not().unwrap_err().to_string());
}

#[test]
fn an_operator_panics_at_the_line_that_used_it() -> Result<()> {
    alone(|| {
        let (sender, places) = std::sync::mpsc::channel();
        std::panic::set_hook(Box::new(move |panic| drop(sender.send(panic.location().unwrap().to_string()))));
        let (_, line) = (panic_of(|| 1 % Tensor::new([0])), line!());
        drop(std::panic::take_hook());
        assert!(places.recv().unwrap().starts_with(&format!("{}:{line}:", file!())));
        Ok(())
    })
}

#[test]
fn tensors_and_errors_are_one_pointer_and_cross_threads() {
    fn size_of_shareable<T: Send + Sync + 'static>() -> usize {
        size_of::<T>()
    }
    assert_eq!([size_of_shareable::<Tensor>(), size_of_shareable::<Error>()], [size_of::<usize>(); 2]);
}

#[test]
fn the_forms_that_users_try_first() -> Result<()> {
    let ids = Tensor::new(vec![2usize, 0]);
    assert_eq!((ids.dtype(), ids.to_vec::<usize>()?, ids.max(..)?.item::<usize>()?), (DType::I64, vec![2, 0], 2));
    assert!(Tensor::new(-1).item::<usize>().is_err());

    let x = Tensor::new(vec![vec![1f32, 2.0], vec![3.0, 4.0]]);
    assert_eq!(x, Tensor::new([[1f32, 2.0], [3.0, 4.0]]));
    assert!(Tensor::try_new(vec![vec![1f32], vec![]]).is_err());
    assert_eq!(x.unbind(0)?.iter().sum::<Tensor>(), x.sum(0)?);
    assert_eq!(x.matmul(x.t()?)?, x.linear(x.clone())?);
    assert_eq!([&x].map(|x| Tensor::matmul(x, x).ok()), [x.matmul(&x).ok()]);
    assert_eq!(Tensor::new([7]).expand_as(&x)?, Tensor::new([[7; 2]; 2]));
    Ok(())
}
