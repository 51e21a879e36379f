//! TensorBoard's file format: protocol buffers, each framed as a TFRecord.

use prost::Message;

/// The fields that we write of `tensorflow.Event`.
#[derive(Message)]
pub(crate) struct Event {
    /// Seconds since 1970.
    #[prost(double, tag = "1")]
    pub wall_time: f64,
    #[prost(int64, tag = "2")]
    pub step: i64,
    #[prost(string, optional, tag = "3")]
    pub file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    pub summary: Option<Summary>,
}

#[derive(Message)]
pub(crate) struct Summary {
    #[prost(message, repeated, tag = "1")]
    pub values: Vec<Value>,
}

#[derive(Message)]
pub(crate) struct Value {
    #[prost(string, tag = "1")]
    pub tag: String,
    /// Optional, so that a zero is written too: its presence is what marks a scalar.
    #[prost(float, optional, tag = "2")]
    pub simple_value: Option<f32>,
    #[prost(message, optional, tag = "4")]
    pub image: Option<Image>,
    #[prost(message, optional, tag = "5")]
    pub histogram: Option<Histogram>,
}

#[derive(Message)]
pub(crate) struct Image {
    #[prost(uint32, tag = "1")]
    pub height: u32,
    #[prost(uint32, tag = "2")]
    pub width: u32,
    #[prost(uint32, tag = "3")]
    pub channels: u32,
    #[prost(bytes = "vec", tag = "4")]
    pub png: Vec<u8>,
}

#[derive(Message)]
pub(crate) struct Histogram {
    #[prost(double, tag = "1")]
    pub min: f64,
    #[prost(double, tag = "2")]
    pub max: f64,
    #[prost(double, tag = "3")]
    pub count: f64,
    #[prost(double, tag = "4")]
    pub sum: f64,
    #[prost(double, tag = "5")]
    pub sum_of_squares: f64,
    /// The upper edge of each bucket.
    #[prost(double, repeated, tag = "6")]
    pub limits: Vec<f64>,
    #[prost(double, repeated, tag = "7")]
    pub counts: Vec<f64>,
}

impl Event {
    /// The length and the message, each followed by its checksum.
    pub(crate) fn to_record(&self) -> Vec<u8> {
        let message = self.encode_to_vec();
        let len = (message.len() as u64).to_le_bytes();
        [&len[..], &checksum(&len), &message, &checksum(&message)].concat()
    }
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_has_the_bytes_that_tensorboard_writes() {
        let values = vec![Value { tag: "loss".into(), simple_value: Some(0.0), ..Value::default() }];
        let event = Event { wall_time: 1.5, step: 300, file_version: None, summary: Some(Summary { values }) };
        let hex: String = event.to_record().iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(hex, "1b000000000000001a0d9e1309000000000000f83f10ac022a0d0a0b0a046c6f7373150000000049be08f6");
    }
}
