//! `detect_anomaly` and `to_dot`.

use crate::support::*;
use wengert::ErrorKind;
use wengert::autograd::{detect_anomaly, to_dot};
use wengert::prelude::*;

#[test]
fn the_first_nan_is_traced_to_its_op_and_line() -> Result<()> {
    let x = leaf([0, 1]);
    let (root, line) = (x.sin()?.sqrt()?, line!());
    let loss = root.mul(0)?.sum(..)?;
    let place = format!("{}:{line}:", file!());
    assert_refused(detect_anomaly(|| loss.backward()), ErrorKind::Autograd, &["`sqrt`", &place, "NaN"]);
    assert!(x.grad().is_none());
    Ok(())
}

#[test]
fn operators_and_writes_are_traced_too() -> Result<()> {
    let x = leaf([0, 1]);
    let (quotient, line) = (&x / &x, line!());
    let found = detect_anomaly(|| grad(&quotient.sum(..)?, [&x]));
    assert_refused(found, ErrorKind::Autograd, &["`div`", &format!("{}:{line}:", file!())]);
    let y = x.copy()?;
    let (_, line) = (y.select(0, 0)?.sqrt_()?, line!());
    let found = detect_anomaly(|| y.select(0, 1)?.backward());
    assert_refused(found, ErrorKind::Autograd, &["`sqrt_`", &format!("{}:{line}:", file!())]);
    Ok(())
}

#[test]
fn a_nan_that_no_rule_gave_is_still_found() -> Result<()> {
    let x = leaf(0);
    let found = detect_anomaly(|| (x.sqrt()? - x.sqrt()?).backward());
    assert_refused(found, ErrorKind::Autograd, &["NaN", "infinities"]);
    Ok(())
}

#[test]
fn only_wanted_gradients_are_searched_and_only_inside_the_scope() -> Result<()> {
    let (base, exponent) = (leaf(-2), leaf(2));
    assert_values(&detect_anomaly(|| grad(&base.pow(&exponent)?, [&base]))?[0], -4);
    assert_eq!(panic_of::<()>(|| detect_anomaly(|| panic!("inside"))), "inside");
    assert_values(&grad(&base.pow(&exponent)?, [&exponent])?[0], f64::NAN);
    Ok(())
}

#[test]
fn a_graph_is_drawn_with_each_node_once() -> Result<()> {
    let x = leaf([[1, 2, 3]]);
    let shared = x.exp()?;
    let loss = shared.mul(&shared)?.sum(..)?;
    let expected = r#"digraph {
    node [shape=box];
    n0 [label="sum\nf64 []"];
    n1 -> n0;
    n1 [label="mul\nf64 [1, 3]"];
    n2 -> n1;
    n2 -> n1;
    n2 [label="exp\nf64 [1, 3]"];
    n3 -> n2;
    n3 [label="leaf\nf64 [1, 3]", style=filled];
}
"#;
    assert_eq!(to_dot(&loss), expected);
    loss.backward()?;
    assert_eq!(no_grad(|| to_dot(&loss)), expected);
    assert!(!to_dot(&x.detach()).contains("label"));
    Ok(())
}
