//! Values without gradients: what kernels read and write.

use crate::{Buffer, DType, Device, Element, Layout, Result, Scalar, Shape, Stored, bail, shape, with_element};

/// What is known of a value before it is computed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    /// The size of each dim.
    pub shape: Shape,
    /// The type of the elements.
    pub dtype: DType,
    /// The device that holds the elements.
    pub device: Device,
}

impl Spec {
    /// A value of this shape and dtype on the CPU.
    #[inline]
    pub fn new(shape: impl Into<Shape>, dtype: DType) -> Self {
        Self { shape: shape.into(), dtype, device: Device::Cpu }
    }

    /// This spec on `device`.
    #[inline]
    pub fn on(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// The dtype and the device.
    #[inline]
    pub fn placement(&self) -> (DType, Device) {
        (self.dtype, self.device)
    }

    /// The size of each dim.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of dims.
    #[inline]
    pub fn ndim(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements, or `usize::MAX` if that overflows.
    #[inline]
    pub fn numel(&self) -> usize {
        self.shape.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    /// A contiguous array of arbitrary values, for a kernel to fill.
    #[inline]
    pub fn empty(&self) -> Result<Array> {
        Array::empty_on(self.device, Layout::contiguous(&self.shape)?, self.dtype)
    }
}

/// An immutable strided array. A clone shares the memory. Every element of the layout lies within the buffer.
#[derive(Clone)]
pub struct Array {
    buffer: Buffer,
    layout: Layout,
    dtype: DType,
}

#[inline(always)]
fn fits(buffer: &Buffer, layout: &Layout, dtype: DType) -> bool {
    layout.span().end <= buffer.size() >> dtype.size().trailing_zeros()
}

impl Array {
    /// A 0-d `false`, to hold a place until [`assign`](Self::assign) fills it.
    pub const PLACEHOLDER: Self = Self { buffer: Buffer::ZERO_BYTE, layout: Layout::SCALAR, dtype: DType::Bool };

    /// An array that views `buffer` through `layout`.
    ///
    /// # Panics
    /// If the layout reaches outside the buffer.
    #[inline]
    pub fn new(buffer: Buffer, layout: Layout, dtype: DType) -> Self {
        assert!(fits(&buffer, &layout, dtype), "a layout stays within its buffer");
        Self { buffer, layout, dtype }
    }

    /// As [`new`](Self::new), but clones `layout` straight into the array.
    #[inline(always)]
    pub fn over(buffer: Buffer, layout: &Layout, dtype: DType) -> Self {
        assert!(fits(&buffer, layout, dtype), "a layout stays within its buffer");
        Self { buffer, layout: layout.clone(), dtype }
    }

    /// Sets this array to what [`over`](Self::over) would return, without moving an array.
    #[inline(always)]
    pub fn assign(&mut self, buffer: Buffer, layout: &Layout, dtype: DType) {
        assert!(fits(&buffer, layout, dtype), "a layout stays within its buffer");
        self.layout.clone_from(layout);
        (self.buffer, self.dtype) = (buffer, dtype);
    }

    /// A contiguous array of arbitrary values in main memory, for a kernel to fill.
    #[inline]
    pub fn empty(shape: &[usize], dtype: DType) -> Result<Self> {
        Self::empty_as(Layout::contiguous(shape)?, dtype)
    }

    /// An array of arbitrary values in main memory, with the given layout.
    #[inline]
    pub fn empty_as(layout: Layout, dtype: DType) -> Result<Self> {
        Self::empty_on(Device::Cpu, layout, dtype)
    }

    /// As [`empty_as`](Self::empty_as), on a device that is open.
    #[inline]
    pub fn empty_on(device: Device, layout: Layout, dtype: DType) -> Result<Self> {
        let Some(bytes) = layout.span().end.checked_mul(dtype.size()) else {
            bail!(Memory, "the size of shape {:?} in {dtype} overflows", layout.shape())
        };
        Ok(Self { buffer: Buffer::on(device, bytes)?, layout, dtype })
    }

    /// An array that has a layout and a dtype and reports `device`, but holds no data.
    pub fn dataless(device: Device, layout: Layout, dtype: DType) -> Result<Self> {
        let Self { buffer, layout, dtype } = Self::empty_on(Device::Meta, layout, dtype)?;
        Ok(Self { buffer: Buffer::dataless(device, buffer.size())?, layout, dtype })
    }

    /// False if the array is [`dataless`](Self::dataless).
    #[inline]
    pub fn has_data(&self) -> bool {
        self.buffer.has_data()
    }

    /// A contiguous copy of `values`, which must have one value for each element of `shape`.
    pub fn from_slice<T: Element>(values: &[T], shape: &[usize]) -> Result<Self> {
        let mut array = Self::empty(shape, T::DTYPE)?;
        array.buffer.bytes_mut().copy_from_slice(bytemuck::cast_slice(values));
        Ok(array)
    }

    /// A 0-d array that holds `value` cast to `dtype`.
    #[inline]
    pub fn scalar(value: Scalar, dtype: DType) -> Self {
        let mut buffer = Buffer::new(dtype.size()).expect("one element needs no allocation");
        with_element!(dtype, T => buffer.bytes_mut().copy_from_slice(bytemuck::bytes_of(&value.to::<T>())));
        Self { buffer, layout: Layout::default(), dtype }
    }

    /// The same memory through another layout.
    #[inline]
    pub fn view(&self, layout: Layout) -> Self {
        Self::new(self.buffer.clone(), layout, self.dtype)
    }

    /// As [`view`](Self::view), giving up this handle so that a unique buffer stays unique.
    #[inline]
    pub fn into_view(self, layout: Layout) -> Self {
        Self::new(self.buffer, layout, self.dtype)
    }

    /// This array on a device that is open. All the memory that its layout spans is moved, and the strides stay.
    pub fn moved_to(&self, device: Device) -> Result<Self> {
        if self.device() == device {
            return Ok(self.clone());
        }
        let (span, size) = (self.layout.span(), self.dtype.size());
        let buffer = self.buffer.moved_to(device, span.start * size..span.end * size)?;
        Ok(Self::new(buffer, self.layout.rebased(span.start), self.dtype))
    }

    /// Takes the array apart.
    #[inline]
    pub fn into_parts(self) -> (Buffer, Layout, DType) {
        (self.buffer, self.layout, self.dtype)
    }

    /// The memory.
    #[inline]
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// Where the elements lie.
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the memory lives.
    #[inline]
    pub fn device(&self) -> Device {
        self.buffer.device()
    }

    /// The size of each dim.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The number of dims.
    #[inline]
    pub fn ndim(&self) -> usize {
        self.layout.ndim()
    }

    /// The number of elements.
    #[inline]
    pub fn numel(&self) -> usize {
        self.layout.numel()
    }

    /// The shape, dtype and device.
    #[inline]
    pub fn spec(&self) -> Spec {
        Spec::new(shape::list(self.shape()), self.dtype).on(self.device())
    }

    /// Whether the elements are the whole of the buffer.
    #[inline]
    pub fn fills_buffer(&self) -> bool {
        self.layout.is_dense() && self.numel() * self.dtype.size() == self.buffer.size()
    }

    /// The whole buffer as elements, for a kernel that follows the layout itself. `T` has the dtype's size.
    #[inline]
    pub fn memory<T: Stored>(&self) -> &[T] {
        assert_eq!(size_of::<T>(), self.dtype.size());
        let bytes = self.buffer.bytes();
        bytemuck::cast_slice(&bytes[..bytes.len() / size_of::<T>() * size_of::<T>()])
    }

    /// The elements of a [dense](Layout::is_dense) array in memory order, which is row-major if it is contiguous.
    #[inline]
    pub fn as_slice<T: Stored>(&self) -> &[T] {
        debug_assert!(self.layout.is_dense());
        &self.memory()[self.layout.span()]
    }

    /// As [`as_slice`](Self::as_slice), to fill an array that was just made.
    #[inline]
    pub fn as_mut_slice<T: Stored>(&mut self) -> &mut [T] {
        self.target().into_slice()
    }

    /// This array as the output of a kernel. Its buffer must be unique.
    #[inline]
    pub fn target(&mut self) -> Target<'_> {
        self.buffer.claim();
        Target { buffer: &mut self.buffer, layout: &self.layout, dtype: self.dtype }
    }

    /// The first element in row-major order. The array must have one, in main memory.
    pub fn first(&self) -> Scalar {
        self.at(self.layout.offset())
    }

    /// The element at `offset` in the buffer, which must be in main memory.
    pub fn at(&self, offset: usize) -> Scalar {
        with_element!(self.dtype, T => T::from_stored(self.memory()[offset]).to_scalar())
    }
}

/// Shows the dtype and the shape.
impl std::fmt::Debug for Array {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {:?}", self.dtype, self.shape())
    }
}

/// Elements that a kernel may write. No two share an offset, and all lie within the memory.
pub struct Target<'a> {
    buffer: &'a mut Buffer,
    layout: &'a Layout,
    dtype: DType,
}

impl<'a> Target<'a> {
    /// The elements of a unique `buffer` that `layout` picks.
    ///
    /// # Panics
    /// If the buffer is shared, or the layout reaches outside it.
    #[inline(always)]
    pub fn new(buffer: &'a mut Buffer, layout: &'a Layout, dtype: DType) -> Self {
        assert!(fits(buffer, layout, dtype), "a layout stays within its buffer");
        debug_assert!(!layout.overlaps_itself());
        buffer.claim();
        Self { buffer, layout, dtype }
    }

    /// A target for some of these elements. `layout` is a view of this target's layout.
    pub fn part<'b>(&'b mut self, layout: &'b Layout) -> Target<'b> {
        assert!(fits(self.buffer, layout, self.dtype), "a layout stays within its buffer");
        Target { buffer: self.buffer, layout, dtype: self.dtype }
    }

    /// Reborrows this target, to pass it to one call.
    #[inline]
    pub fn reborrow(&mut self) -> Target<'_> {
        Target { buffer: self.buffer, layout: self.layout, dtype: self.dtype }
    }

    /// Where the elements lie.
    #[inline]
    pub fn layout(&self) -> &'a Layout {
        self.layout
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the memory lives.
    #[inline]
    pub fn device(&self) -> Device {
        self.buffer.device()
    }

    /// See [`Buffer::address`].
    pub fn address(&self) -> u64 {
        self.buffer.address()
    }

    /// The whole buffer, for a kernel that follows the layout itself.
    #[inline]
    pub fn into_bytes(self) -> &'a mut [u8] {
        self.buffer.bytes_mut()
    }

    /// The elements of a [dense](Layout::is_dense) target in memory order. `T` has the dtype's size.
    #[inline]
    pub fn into_slice<T: Stored>(self) -> &'a mut [T] {
        assert_eq!(size_of::<T>(), self.dtype.size());
        debug_assert!(self.layout.is_dense());
        let span = self.layout.span();
        bytemuck::cast_slice_mut(&mut self.buffer.bytes_mut()[span.start * size_of::<T>()..span.end * size_of::<T>()])
    }
}
