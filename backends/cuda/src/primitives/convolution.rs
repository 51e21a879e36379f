//! Convolution: by cuDNN where possible, and otherwise by im2col and matrix products.

use super::spatial::in_three_dims;
use crate::Cuda;
use crate::arguments::{Argument, Place, Words};
use crate::driver::{Convolve, Role};
use crate::stream::kernel;
use wengert_core::accelerator;
use wengert_core::backend::spatial::{Convolution, Slide};
use wengert_core::kernel::{Pointwise, Product};
use wengert_core::{Array, Backend, DType, ErrorKind, Layout, Result, Scalar, Shape, dtype, shape};

/// The most elements in an im2col matrix. The batch is processed a few images at a time to stay within it.
const MOST_PATCHES: usize = 1 << 26;

/// A dim of one position.
const UNIT: Slide = Slide { input: 1, output: 1, size: 1, stride: 1, dilation: 1, padding: 0 };

fn shapes(geometry: &Convolution) -> [Shape; 3] {
    [geometry.input_shape(), geometry.weight_shape(), geometry.output_shape()]
}

/// The request for the driver, or `None` if drivers do not support this convolution.
fn request(geometry: &Convolution, result: Role, dtype: DType) -> Option<Convolve> {
    let fits = |number: usize| i32::try_from(number).ok();
    let is_symmetric = |slide: &Slide| {
        let padded = slide.padding.checked_mul(2)?.checked_add(slide.input)?;
        let room = padded.checked_sub((slide.size - 1).checked_mul(slide.dilation)? + 1)?;
        fits(padded.max(slide.stride).max(slide.dilation)).filter(|_| slide.output == room / slide.stride + 1)
    };
    (accelerator::CUDNN.get() && dtype.is_float() && geometry.slides.iter().all(|slide| is_symmetric(slide).is_some()))
        .then_some(())?;
    let slides = in_three_dims(&geometry.slides, UNIT)[3 - geometry.slides.len().max(2)..].to_vec();
    let geometry = Convolution { slides, ..*geometry };
    let [input, weight, output] = shapes(&geometry)
        .map(|shape| fits(shape.iter().product()).map(|_| shape.iter().map(|&size| size as i32).collect()));
    let tf32 = dtype == DType::F32 && accelerator::TF32.get();
    Some(Convolve {
        dtype,
        // Tensor cores read the channels of a pixel together.
        channels_last: dtype.size() == 2 || tf32,
        tf32,
        result,
        shapes: [input?, weight?, output?],
        groups: fits(geometry.groups)?,
        slides: geometry.slides,
    })
}

/// `[input, weight, output]`, given the `result` and the other two.
fn in_order<T>(role: Role, result: T, [first, second]: [T; 2]) -> [T; 3] {
    match role {
        Role::Input => [result, first, second],
        Role::Weight => [first, result, second],
        Role::Output => [first, second, result],
    }
}

impl Cuda {
    /// Computes the tensor of `role` from the two `others`, which are in the order input, weight, output.
    pub(super) fn convolution(
        &self,
        geometry: &Convolution,
        role: Role,
        others: [&Array; 2],
        bias: Option<&Array>,
    ) -> Result<Array> {
        let (shape, dtype) = (&shapes(geometry)[role as usize], others[0].dtype());
        let result = if shape.contains(&0) || others.iter().any(|other| other.numel() == 0) {
            self.zeros(shape, dtype)?
        } else {
            match request(geometry, role, dtype).map(|request| self.by_driver(&request, shape, others)) {
                Some(Ok(Some(result))) => result,
                Some(Err(error)) if error.kind() != ErrorKind::Memory => return Err(error),
                _ => self.by_im2col(geometry, role, others)?,
            }
        };
        let Some(bias) = bias else { return self.cast(&result, dtype) };
        let by_channel = (2..shape.len()).fold(bias.layout().clone(), |layout, _| layout.unsqueeze(1));
        let out = if result.dtype() == dtype { result.clone() } else { self.empty(shape, dtype)? };
        let inputs = [(&result).into(), Place::from(bias).view(&by_channel).into()];
        self.apply(Pointwise::Add, result.dtype(), &inputs, (&out).into()).map(|()| out)
    }

    fn by_driver(&self, request: &Convolve, shape: &[usize], others: [&Array; 2]) -> Result<Option<Array>> {
        let Some(workspace) = self.drive(|driver| driver.plan(request))? else { return Ok(None) };
        let order = |shape: &[usize]| match request.channels_last {
            true => Layout::nested(shape, &Shape::from_iter([0].into_iter().chain(2..shape.len()).chain([1]))),
            false => Layout::contiguous(shape),
        };
        let [first, second] = others.map(|x| self.arranged(x, &order(x.shape())?, x.dtype()));
        let (result, others) = (Array::empty_on(self.device(), order(shape)?, request.dtype)?, [first?, second?]);
        let workspace = self.empty(&[workspace], DType::U8)?;
        let tensors = in_order(request.result, &result, others.each_ref()).map(|tensor| Place::from(tensor).first());
        Ok(self.drive(|driver| driver.convolve(request, tensors, workspace.buffer().address()))?.then_some(result))
    }

    /// The result is in the widened dtype, because its sums are taken in several steps.
    fn by_im2col(&self, geometry: &Convolution, role: Role, others: [&Array; 2]) -> Result<Array> {
        let (dtype, shapes) = (dtype::widened(others[0].dtype()), shapes(geometry));
        let &Convolution { batch, groups, outputs, .. } = geometry;
        let (rows, places) = (shapes[1][1..].iter().product(), shapes[2][2..].iter().product::<usize>());
        // With its channels outermost, the output is one matrix for each group.
        let mut channels_first = shapes[2].clone();
        channels_first.swap(0, 1);
        let layouts = [
            Layout::contiguous(&shapes[0])?,
            Layout::contiguous(&shapes[1])?,
            Layout::contiguous(&channels_first)?.transpose(0, 1),
        ];
        let [input, weight, output] = std::array::from_fn(|tensor| {
            let layout = layouts[tensor].clone();
            match in_order(role, None, others.map(Some))[tensor] {
                Some(given) if *given.layout() == layout => self.cast(given, dtype),
                Some(given) => self.copy_as(given, layout, dtype),
                None => Array::empty_on(self.device(), layout, dtype),
            }
        });
        let tensors @ [input, weight, output] = &[input?, weight?, output?];
        let filters = weight.view(Layout::contiguous(&[groups, outputs, rows])?);
        let responses = Layout::contiguous(&[groups, outputs, batch * places])?;
        let transposed = |x: &Array| x.view(x.layout().transpose(1, 2));
        let at_once = (MOST_PATCHES / shape::checked_numel(&[groups, rows, places])?).clamp(1, batch);
        for first in (0..batch).step_by(at_once) {
            let count = at_once.min(batch - first);
            let images = input.view(input.layout().slice(0, first, count, 1));
            let responses = output.view(responses.slice(2, first * places, count * places, 1));
            let (patches, shape) = (self.empty(&[groups, rows, count * places], dtype)?, Patches { geometry, count });
            if role == Role::Input {
                self.multiply(&transposed(&filters), &responses, Product::PLAIN, (&patches).into())?;
                let (len, total) = (images.numel(), dtype::accumulator(dtype));
                self.launch(kernel!(IM2COL, "Col2im<{dtype}, {total}>"), len, &[&images, &patches, &len, &shape])?;
                continue;
            }
            let len = patches.numel();
            self.launch(kernel!(IM2COL, "Im2col<{dtype}>"), len, &[&patches, &images, &len, &shape])?;
            if role == Role::Output {
                self.multiply(&filters, &patches, Product::PLAIN, (&responses).into())?;
            } else {
                let product = Product { beta: Scalar::Int((first > 0).into()), ..Product::PLAIN };
                self.multiply(&responses, &transposed(&patches), product, (&filters).into())?;
            }
        }
        Ok(tensors[role as usize].clone())
    }
}

/// The kernels' `Patches`, of `count` images.
struct Patches<'a> {
    geometry: &'a Convolution,
    count: usize,
}

impl Argument for Patches<'_> {
    fn push_to(&self, words: &mut Words) {
        [self.count, self.geometry.groups * self.geometry.inputs].push_to(words);
        for Slide { input, output, size, stride, dilation, padding } in in_three_dims(&self.geometry.slides, UNIT) {
            [input, output, size, stride, dilation, padding].push_to(words);
        }
    }
}
