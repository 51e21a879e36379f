//! Every row of the op table, in each of its dtypes.

#[path = "../../../../tests/suite/table"]
#[allow(dead_code, unused_imports, reason = "the main suite has more checks")]
mod shared {
    use harness::*;

    pub mod elementwise;
    pub mod harness;
    pub mod linalg;
    pub mod neural;
    pub mod reduce;
    pub mod shape;
    pub mod spatial;
}

pub use shared::harness;

use harness::Row;
use std::collections::HashSet;
use wengert::prelude::*;

pub const FAMILIES: [fn() -> Vec<Row>; 6] = {
    use shared::*;
    [elementwise::rows, linalg::rows, neural::rows, reduce::rows, shape::rows, spatial::rows]
};

fn check(rows: Vec<Row>, device: Device) {
    harness::drive(rows, |row| harness::checks::agree_on(device, row));
}

/// The names in `kernels/` of the structs that can be launched, and of the elementwise functions.
fn kernels() -> Vec<String> {
    let mut names = Vec::new();
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../cuda/kernels")).unwrap() {
        let (text, mut latest) = (std::fs::read_to_string(file.unwrap().path()).unwrap(), String::new());
        let name = |rest: &str| rest.chars().take_while(char::is_ascii_alphanumeric).collect::<String>();
        for line in text.lines() {
            match (line.split_once("struct "), line.strip_prefix("FUNCTION(")) {
                (Some((_, rest)), _) if !line.starts_with([' ', '/']) => latest = name(rest),
                (_, Some(rest)) => names.push(name(rest)),
                _ if line.contains("void run()") => names.push(latest.clone()),
                _ => {}
            }
        }
    }
    names
}

/// With `EMULATOR_NVRTC` set, this shows that NVRTC takes every kernel.
#[test]
fn every_row_agrees_with_the_cpu_and_every_kernel_is_compiled() -> Result<()> {
    if crate::is_real() {
        FAMILIES.iter().for_each(|rows| check(rows(), crate::gpu()));
        return Ok(());
    }
    let compiled = |cudnn, work: &dyn Fn(Device)| {
        let (device, log) = crate::emulated(emulator::Hardware { cudnn, ..Default::default() });
        work(device);
        log.lock().compiled.join(" ")
    };
    let mut types = std::thread::scope(|scope| {
        let threads = FAMILIES.map(|rows| scope.spawn(move || compiled(true, &|device| check(rows(), device))));
        threads.map(|thread| thread.join().unwrap()).join(" ")
    });
    types += &compiled(false, &|device| {
        check(shared::spatial::rows().into_iter().filter(|row| row.is_among("conv*")).collect(), device);
        crate::training::every_optimizer_agrees(device).unwrap();
        crate::neural::recurrent_layers_agree(device);
        crate::assert_agrees(device, &[&crate::normal([70, 64])], 0.0, |x| x[0].mt()?.contiguous());
    });
    let used: HashSet<_> = types.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let (all, unused) = (kernels(), |name: &&String| !used.contains(name.as_str()));
    assert!(all.len() > 100);
    assert_eq!(all.iter().filter(unused).collect::<Vec<_>>(), [""; 0], "no test has compiled these kernels");
    Ok(())
}
