//! Bad input gives an error that names the op and the cause, and changes nothing.

use crate::support::{assert_close, assert_refused};
use wengert::ErrorKind;
use wengert::prelude::*;

#[test]
fn a_refused_write_leaves_its_target() {
    let x = Tensor::new([1.0, 2.0]);
    assert_refused(x.add_(Tensor::new([1.0, 2.0, 3.0])), ErrorKind::Shape, &["add_", "[2]", "[3]"]);
    assert_close(&x, &Tensor::new([1.0, 2.0]), 0.0);
}
