//! Imports a sentence encoder from ONNX, fine-tunes it on pairs of texts, and saves it as ONNX again.
//!
//! ```text
//! cargo run --release -p finetune-onnx -- --pairs FILE --steps 100
//! ```

mod encoder;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use encoder::Encoder;
use std::path::PathBuf;
use wengert::data::{Table, TableOptions};
use wengert::prelude::*;

/// Sharpens the cosines, which lie between -1 and 1, into logits.
const SCALE: f64 = 20.0;

/// Fine-tunes an ONNX sentence encoder, so that the two texts of each pair get similar vectors.
#[derive(Parser)]
struct Arguments {
    /// A CSV or TSV file with two columns of texts [default: eight built-in pairs]
    #[arg(long)]
    pairs: Option<PathBuf>,
    /// The first row of that file names its columns
    #[arg(long, requires = "pairs")]
    header: bool,
    /// A folder with onnx/model.onnx and tokenizer.json [default: Xenova/all-MiniLM-L6-v2 from the hub]
    #[arg(long)]
    model: Option<PathBuf>,
    /// Where the trained model goes
    #[arg(long, default_value = "finetuned.onnx")]
    out: PathBuf,
    /// How many batches to train on
    #[arg(long, default_value_t = 10)]
    steps: usize,
    /// The pairs in a batch
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u16).range(2..))]
    batch_size: u16,
    /// AdamW's learning rate
    #[arg(long, default_value_t = 2e-5)]
    lr: f64,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let options = TableOptions::new().header(arguments.header);
    let pairs = match &arguments.pairs {
        Some(path) => pairs(&Table::read_with(path, options)?).with_context(|| path.display().to_string())?,
        None => pairs(&Table::from_bytes_with(include_bytes!("../pairs.tsv"), options)?)?,
    };
    let encoder = Encoder::open(arguments.model.as_deref())?;
    let mut optimizer = optim::AdamW::new(encoder.graph.parameters(), arguments.lr)?;
    wengert::manual_seed(0);
    for step in 1..=arguments.steps {
        let order = Tensor::randperm(pairs.len(), DType::I64)?.to_vec::<i64>()?;
        let batch = order.iter().take(arguments.batch_size.into()).map(|&pair| &pairs[pair as usize]);
        let [left, right] = [0, 1].map(|side| encoder.embed(batch.clone().map(|pair| pair[side].as_str()).collect()));
        let logits = left?.linear(&right?)?.mul(SCALE)?;
        let loss = logits.cross_entropy(&Tensor::arange(0..batch.len(), DType::I64)?)?;
        optimizer.zero_grad();
        loss.backward()?;
        optimizer.step()?;

        let loss: f32 = loss.item()?;
        println!("step {step} loss {loss:.5}");
        ensure!(loss.is_finite(), "training diverged, so nothing is saved; try a smaller --lr");
    }
    wengert::onnx::save(&encoder.graph, &arguments.out)?;
    println!("saved to {}", arguments.out.display());
    Ok(())
}

fn pairs(table: &Table) -> Result<Vec<[String; 2]>> {
    let columns = table.columns().len();
    ensure!(columns == 2, "there must be two columns of texts, not {columns}");
    ensure!(table.len() >= 2, "there must be at least two pairs");
    let pair = |(pair, number): ([&str; 2], usize)| {
        ensure!(!pair.contains(&""), "pair {number} lacks a text: {pair:?}");
        Ok(pair.map(str::to_owned))
    };
    table.texts(0)?.into_iter().zip(table.texts(1)?).map(Into::into).zip(1..).map(pair).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_cells_lose_their_quotes() -> Result<()> {
        let read = |file| pairs(&Table::from_bytes_with(file, TableOptions::new().header(false))?);
        for file in ["a, b\t\"say \"\"c\"\"\"\nd\te\n", "\"a, b\",\"say \"\"c\"\"\"\r\n,\r\nd,e"] {
            assert_eq!(read(file)?, [["a, b", "say \"c\""], ["d", "e"]]);
        }
        assert!(read("a\tb\nc\t\n").unwrap_err().to_string().contains("pair 2 lacks a text"));
        Ok(())
    }
}
