// Kernels over three spatial dims of row-major arrays. Fewer dims get leading ones of size one.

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

// Evenly spaced positions in a source.
struct Window {
    i64 start, len, step;
};

// Maps each point of a result to a box in a source. The windows of the three dims follow one another.
struct Boxes {
    const Window* windows;
    i64 count, results[3], sources[3];

    // Calls `visit` with the offset of each point of the box, and with the offset at which its channel starts.
    template <class Visit> void each(i64 position, Visit visit) const {
        Point own = point(position, [&](int dim) { return results[dim]; });
        Window a = windows[own.of[0]], b = windows[results[0] + own.of[1]];
        Window c = windows[results[0] + results[1] + own.of[2]];
        i64 channel = own.outer * sources[0] * sources[1] * sources[2];
        for (i64 i = 0; i < a.len; i++) {
            for (i64 j = 0; j < b.len; j++) {
                i64 row = channel + ((a.start + i * a.step) * sources[1] + b.start + j * b.step) * sources[2];
                for (i64 k = 0; k < c.len; k++) visit(row + c.start + k * c.step, channel);
            }
        }
    }
};

template <class T> struct MaxPool {
    T* maxima;
    u32* positions;
    const T* x;
    Boxes boxes;

    void run() const {
        if (thread_number() >= boxes.count) return;
        using Fold = Extremum<Widened<T>, true, false>;
        auto best = Fold::neutral();
        boxes.each(thread_number(), [&](i64 offset, i64 channel) {
            best = Fold::join(best, Fold::lift(x[offset], offset - channel));
        });
        maxima[thread_number()] = cast<T>(best.value);
        positions[thread_number()] = u32(best.position);
    }
};

// Each pixel sums the values of the windows whose maximum it was.
template <class T, class Total> struct MaxUnpool {
    T* out;
    const T* values;
    const u32* positions;
    Boxes boxes;

    void run() const {
        if (thread_number() >= boxes.count) return;
        i64 own = thread_number() % (boxes.results[0] * boxes.results[1] * boxes.results[2]);
        Total total = cast<Total>(0);
        boxes.each(thread_number(), [&](i64 offset, i64) {
            if (positions[offset] == own) total = plus(total, cast<Total>(values[offset]));
        });
        out[thread_number()] = cast<T>(total);
    }
};

struct BandRow {
    i64 start, len, weights;
    f64 divisor;
};

// From `[outer, len, inner]` to `[outer, new_len, inner]`.
template <class T> struct Resample {
    T* out;
    const T* x;
    const BandRow* rows;
    const f64* weights;
    i64 count, len, new_len, inner;

    void run() const {
        if (thread_number() >= count) return;
        i64 sample = thread_number() / inner;
        BandRow row = rows[sample % new_len];
        const T* first = x + (sample / new_len * len + row.start) * inner + thread_number() % inner;
        f64 total = 0;
        for (i64 i = 0; i < row.len; i++) total = fma(weights[row.weights + i], f64(first[i * inner]), total);
        out[thread_number()] = T(total / row.divisor);
    }
};
