// The matrix of patches of row-major images with three spatial dims. Fewer dims get leading ones of size one.

struct Point {
    i64 outer, of[3];
};

// Splits a row-major position, given the size of each spatial dim.
template <class Size> Point point(i64 position, Size size) {
    Point point;
    for (int dim = 2; dim >= 0; position /= size(dim--)) point.of[dim] = position % size(dim);
    point.outer = position;
    return point;
}

struct Slide {
    i64 input, output, size, stride, dilation, padding;
};

// Patches are `[channels, taps, batch, places]`, and images `[batch, channels, pixels]`.
struct Patches {
    i64 batch, channels;
    Slide slides[3];

    i64 taps() const { return slides[0].size * slides[1].size * slides[2].size; }
    i64 places() const { return slides[0].output * slides[1].output * slides[2].output; }
    Point tap(i64 position) const { return point(position, [&](int dim) { return slides[dim].size; }); }
};

template <class T> struct Im2col {
    T* patches;
    const T* images;
    i64 count;
    Patches shape;

    void run() const {
        if (thread_number() >= count) return;
        Point place = point(thread_number(), [&](int dim) { return shape.slides[dim].output; });
        Point tap = shape.tap(place.outer / shape.batch);
        i64 offset = place.outer % shape.batch * shape.channels + tap.outer;
        bool inside = true;
        for (int dim = 0; dim < 3 && inside; dim++) {
            const Slide& slide = shape.slides[dim];
            i64 pixel = place.of[dim] * slide.stride - slide.padding + tap.of[dim] * slide.dilation;
            inside = pixel >= 0 && pixel < slide.input;
            if (inside) offset = offset * slide.input + pixel;
        }
        patches[thread_number()] = inside ? images[offset] : cast<T>(0);
    }
};

// col2im, the transpose of `Im2col`. Each pixel sums the patches that cover it.
template <class T, class Total> struct Col2im {
    T* images;
    const T* patches;
    i64 count;
    Patches shape;

    void run() const {
        if (thread_number() >= count) return;
        Point pixel = point(thread_number(), [&](int dim) { return shape.slides[dim].input; });
        i64 image = pixel.outer / shape.channels, channel = pixel.outer % shape.channels;
        Total total = cast<Total>(0);
        for (i64 number = 0; number < shape.taps(); number++) {
            Point tap = shape.tap(number);
            i64 offset = (channel * shape.taps() + number) * shape.batch + image;
            bool covers = true;
            for (int dim = 0; dim < 3 && covers; dim++) {
                const Slide& slide = shape.slides[dim];
                i64 origin = pixel.of[dim] + slide.padding - tap.of[dim] * slide.dilation;
                covers = origin >= 0 && origin % slide.stride == 0 && origin / slide.stride < slide.output;
                if (covers) offset = offset * slide.output + origin / slide.stride;
            }
            if (covers) total = plus(total, cast<Total>(patches[offset]));
        }
        images[thread_number()] = cast<T>(total);
    }
};
