// Pooling and resampling of dense arrays in any stride order. A thread takes one element of the result.

// Evenly spaced positions in a source.
struct Window {
    i64 start, len, step;
};

// Maps each point of a result to a box in a source. Both have three spatial dims, and fewer get leading ones of size
// one.
template <class Index> struct Boxes {
    using Offset = typename Index::Offset;

    // The windows of each dim.
    const Window* windows[3];
    // Of the source.
    i64 sizes[3], strides[3];
    // To the offset of the channel in the source, the three coordinates, and the row-major position in the channel.
    Walk<Index, 5> walk;

    // Calls `visit` with the offset of each point of the box at `own`, and with its row-major position in the channel.
    template <class Visit> void each(Several<Offset, 5> own, Visit visit) const {
        Window a = windows[0][own.of[1]], b = windows[1][own.of[2]], c = windows[2][own.of[3]];
        auto along = [](Window window, auto body) {
#pragma unroll 1
            for (Offset k = 0; k < Offset(window.len); k++) body(Offset(window.start) + k * Offset(window.step));
        };
        along(a, [&](Offset i) {
            along(b, [&](Offset j) {
                Offset row = own.of[0] + i * Offset(strides[0]) + j * Offset(strides[1]);
                Offset first = (i * Offset(sizes[1]) + j) * Offset(sizes[2]);
                along(c, [&](Offset k) { visit(row + k * Offset(strides[2]), u32(first + k)); });
            });
        });
    }
};

template <class T, class Index> struct MaxPool {
    T* maxima;
    u32* positions;
    const T* x;
    Boxes<Index> boxes;

    void run() const {
        if (thread_number() >= boxes.walk.count) return;
        T best{};
        u32 place = ~0u;
        boxes.each(boxes.walk.at(thread_number()), [&](i64 offset, u32 position) {
            T value = x[offset];
            if (place != ~0u && !Extremum<Widened<T>, true, false>::beats(widen(value), widen(best))) return;
            best = value;
            place = position;
        });
        maxima[thread_number()] = best;
        positions[thread_number()] = place;
    }
};

// Each pixel sums the values of the windows whose maximum it was.
template <class T, class Total, class Index> struct MaxUnpool {
    T* out;
    const T* values;
    const u32* positions;
    Boxes<Index> boxes;

    void run() const {
        if (thread_number() >= boxes.walk.count) return;
        auto own = boxes.walk.at(thread_number());
        Total total = cast<Total>(0);
        boxes.each(own, [&](i64 offset, u32) {
            Total value = cast<Total>(values[offset]);
            if (positions[offset] == u32(own.of[4])) total = plus(total, value);
        });
        out[thread_number()] = cast<T>(total);
    }
};

struct BandRow {
    i64 start, len, weights;
    f64 divisor;
};

template <class T, class Index> struct Resample {
    // A long sum is taken in runs of this many terms, which keeps its rounding error small.
    static constexpr int RUN = 256;

    T* out;
    const T* x;
    const BandRow* rows;
    const T* weights;
    i64 stride;
    // To the offset of the lane in `x`, and the row of the band.
    Walk<Index, 2> walk;

    void run() const {
        if (thread_number() >= walk.count) return;
        auto at = walk.at(thread_number());
        BandRow row = rows[at.of[1]];
        const T *lane = x + at.of[0] + row.start * stride, *own = weights + row.weights;
        T total = 0;
        for (i64 first = 0; first < row.len; first += RUN) {
            T part = 0;
            for (i64 i = first; i < lesser(first + RUN, row.len); i++) part = fma(own[i], lane[i * stride], part);
            total += part;
        }
        out[thread_number()] = total / T(row.divisor);
    }
};
