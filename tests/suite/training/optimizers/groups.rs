//! Groups of parameters.

use super::{LR, descend, destination};
use crate::support::{assert_close, assert_refused, leaf};
use wengert::ErrorKind;
use wengert::optim::{AdamW, AdamWOptions, Sgd, SgdOptions};
use wengert::prelude::*;

#[test]
fn each_group_follows_its_own_options() -> Result<()> {
    let found = destination(|[x, y]| {
        let mut optimizer = AdamW::new([x], LR)?;
        optimizer.add_group([y], AdamWOptions::new(0.01).weight_decay(0.5).amsgrad(true))?;
        Ok(optimizer)
    })?;
    assert_close(&found, &Tensor::new([0.7539785107375, -1.794430814196, 0.2551589095435, 0.7158870842687]), 1e-11);
    Ok(())
}

#[test]
fn rates_keep_their_ratios_through_zero() -> Result<()> {
    let [x, y, z] = [0.0; 3].map(leaf);
    let mut optimizer = Sgd::new([&x], 0.3)?;
    optimizer.add_group([&y], SgdOptions::new(0.07))?;
    assert_eq!(optimizer.group_lrs(), [0.3, 0.07]);

    optimizer.set_lr(0.0);
    optimizer.add_group([&z], SgdOptions::new(0.6))?;
    assert_eq!(optimizer.group_lrs(), [0.0; 3]);

    optimizer.set_lr(0.15);
    descend(&mut optimizer, 1, || x.add(&y)?.add(&z)?.neg())?;
    assert_eq!(Tensor::stack(optimizer.parameters(), 0)?, Tensor::new([0.15, 0.035, 0.3]));
    assert_eq!(optimizer.lr(), 0.15);
    Ok(())
}

#[test]
fn groups_that_all_start_at_zero_move_together() -> Result<()> {
    let mut optimizer = Sgd::new([leaf(0.0)], 0.0)?;
    assert_refused(optimizer.add_group([leaf(0.0)], SgdOptions::new(0.1)), ErrorKind::Value, &["ratio", "set_lr"]);
    optimizer.add_group([leaf(0.0)], SgdOptions::new(0.0))?;
    optimizer.set_lr(0.5);
    assert_eq!(optimizer.group_lrs(), [0.5, 0.5]);
    Ok(())
}

#[test]
fn a_refused_group_adds_nothing() -> Result<()> {
    let (x, y) = (leaf([1.0, 2.0]), leaf(0.0));
    let mut optimizer = Sgd::new([&x], LR)?;
    assert_refused(optimizer.add_group([&y, &x], SgdOptions::new(LR)), ErrorKind::Value, &["[2]", "group 0"]);
    assert_refused(optimizer.add_group([&y], SgdOptions::new(LR).momentum(-1.0)), ErrorKind::Value, &["momentum"]);
    assert_eq!((optimizer.parameters().len(), optimizer.group_lrs().len()), (1, 1));
    Ok(())
}

#[test]
fn only_a_momentum_that_every_group_has_can_be_set() -> Result<()> {
    let mut optimizer = Sgd::new_with([leaf(0.0)], SgdOptions::new(LR).momentum(0.9))?;
    assert_refused(optimizer.set_momentum(1.0), ErrorKind::Value, &["below 1"]);
    optimizer.add_group([leaf(0.0)], SgdOptions::new(LR))?;
    assert_refused(optimizer.set_momentum(0.5), ErrorKind::Value, &["group 1", "without a momentum"]);
    Ok(())
}

#[test]
fn a_state_of_other_groups_is_refused() -> Result<()> {
    let (x, y) = (leaf(1.0), leaf(2.0));
    let mut grouped = AdamW::new([&x], LR)?;
    grouped.add_group([&y], AdamWOptions::new(LR / 100.0))?;
    assert_refused(AdamW::new([&x, &y], LR)?.load_state_dict(&grouped.state_dict()), ErrorKind::Value, &["groups"]);
    Ok(())
}
