//! ResNet-18. The fields have the names of its weights in timm and torchvision.

use wengert::prelude::*;

/// The channels that reach the head.
pub const FEATURES: usize = 512;

#[derive(Module)]
pub struct ResNet {
    conv1: nn::Conv2d,
    bn1: nn::BatchNorm2d,
    layer1: [Block; 2],
    layer2: [Block; 2],
    layer3: [Block; 2],
    pub layer4: [Block; 2],
    pub fc: nn::Linear,
}

impl ResNet {
    pub fn new(classes: usize) -> Result<Self> {
        let stage = |inputs, outputs, stride| {
            Ok::<_, Error>([Block::new(inputs, outputs, stride)?, Block::new(outputs, outputs, 1)?])
        };
        Ok(Self {
            conv1: conv(3, 64, 7, 2)?,
            bn1: nn::BatchNorm2d::new(64)?,
            layer1: stage(64, 64, 1)?,
            layer2: stage(64, 128, 2)?,
            layer3: stage(128, 256, 2)?,
            layer4: stage(256, FEATURES, 2)?,
            fc: nn::Linear::new(FEATURES, classes)?,
        })
    }
}

impl Layer for ResNet {
    fn forward(&self, images: &Tensor) -> Result<Tensor> {
        let x = self.bn1.forward(&self.conv1.forward(images)?)?.relu()?;
        let mut x = x.max_pool2d_with(3, MaxPoolOptions::new().stride(2).padding(1))?;
        for block in [&self.layer1, &self.layer2, &self.layer3, &self.layer4].into_iter().flatten() {
            x = block.forward(&x)?;
        }
        self.fc.forward(&x.mean([2, 3])?)
    }
}

#[derive(Module)]
pub struct Block {
    conv1: nn::Conv2d,
    bn1: nn::BatchNorm2d,
    conv2: nn::Conv2d,
    bn2: nn::BatchNorm2d,
    /// Empty where the block keeps the shape of its input.
    downsample: nn::Sequential,
}

impl Block {
    fn new(inputs: usize, outputs: usize, stride: usize) -> Result<Self> {
        let mut downsample = nn::Sequential::new();
        if stride > 1 {
            downsample = downsample.then(conv(inputs, outputs, 1, stride)?).then(nn::BatchNorm2d::new(outputs)?);
        }
        Ok(Self {
            conv1: conv(inputs, outputs, 3, stride)?,
            bn1: nn::BatchNorm2d::new(outputs)?,
            conv2: conv(outputs, outputs, 3, 1)?,
            bn2: nn::BatchNorm2d::new(outputs)?,
            downsample,
        })
    }
}

impl Layer for Block {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let y = self.bn1.forward(&self.conv1.forward(x)?)?.relu()?;
        self.bn2.forward(&self.conv2.forward(&y)?)?.add(self.downsample.forward(x)?)?.relu()
    }
}

fn conv(inputs: usize, outputs: usize, size: usize, stride: usize) -> Result<nn::Conv2d> {
    nn::Conv2d::new_with(inputs, outputs, size, nn::Conv2dOptions::new().stride(stride).padding(size / 2).bias(false))
}
