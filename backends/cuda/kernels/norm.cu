// Layer, RMS, group, instance and batch norm.
//
// Layer and RMS norm take a row at a time. The others reduce and then map, over an input in any stride order. Their
// walks have three operands: the elements, the statistics, and the parameters of the channels.

enum Statistics { Sample, AboutZero, Batch, Given };

template <class W> W inverse_deviation(W variance, f64 eps) { return rsqrt(variance + W(eps)); }

template <class T, int WIDTH, Statistics STATISTICS> struct NormalizeRows {
    using W = Widened<T>;

    T* out;
    W *means, *variances;
    const T* x;
    const W *weight, *bias;
    f64 eps;
    Rows rows;

    void run() const {
        auto row = rows.own<WIDTH>();
        W mean = 0, len = W(rows.len);
        auto centered = [&](i64, auto pack, int k) { return widen(pack[k]) - mean; };
        if (STATISTICS == Sample) {
            mean = row.template fold<Sum<W>>(row.of(x), centered) / len;
            // The second mean corrects the rounding error of the first.
            W rest = row.template fold<Sum<W>>(row.of(x), centered) / len;
            if (isfinite(rest)) mean += rest;
        }
        auto square = [&](i64, auto pack, int k) { return centered(0, pack, k) * centered(0, pack, k); };
        W variance = row.template fold<Sum<W>>(row.of(x), square) / len, scale = inverse_deviation(variance, eps);
        if (row.packs > 0 && rows.team.member() == 0) {
            means[row.number] = mean;
            variances[row.number] = variance;
        }
        row.each(row.of(x), [&](i64 column, auto pack) {
            auto affine = packs_at<WIDTH>(weight + column, bias + column);
            store<WIDTH>(out + row.start + column, [&](int k) {
                return fma(centered(0, pack, k) * scale, affine.first[k], affine.second[k]);
            });
        });
    }
};

// The gradient of the input of `NormalizeRows`.
template <class T, class G, int WIDTH, Statistics STATISTICS> struct NormalizeRowsGrad {
    using W = Widened<T>;

    W* out;
    const G* g;
    const T* x;
    const W *weight, *means, *variances;
    f64 eps;
    Rows rows;

    void run() const {
        auto row = rows.own<WIDTH>();
        i64 place = lesser(row.number, rows.count - 1);
        W mean = means[place], scale = inverse_deviation(variances[place], eps), len = W(rows.len);
        auto standard = [&](auto both, int k) { return (widen(both.second[k]) - mean) * scale; };
        auto of_standard = [&](i64 column, auto both, int k) {
            return cast<W>(both.first[k]) * load<WIDTH>(weight + column)[k];
        };
        auto sums = row.template fold<Each<Sum<W>, 2>>(row.of(g, x), [&](i64 column, auto both, int k) {
            return Several<W, 2>{of_standard(column, both, k) * standard(both, k), of_standard(column, both, k)};
        });
        W slope = sums.of[0] / len, shift = STATISTICS == Sample ? sums.of[1] / len : 0;
        row.each(row.of(g, x), [&](i64 column, auto both) {
            store<WIDTH>(out + row.start + column, [&](int k) {
                return (of_standard(column, both, k) - fma(standard(both, k), slope, shift)) * scale;
            });
        });
    }
};

// The mean and the sum of squared deviations, joined as Chan, Golub and LeVeque (1979) do.
template <class W> struct Moments {
    struct State {
        W count, mean, squares;
    };

    static State neutral() { return {0, 0, 0}; }

    static State join(State a, State b) {
        if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
        W count = a.count + b.count, gap = b.mean - a.mean, shift = gap * (b.count / count);
        return {count, a.mean + shift, fma(gap * shift, a.count, a.squares + b.squares)};
    }
};

// The task of `Reduce` that finds means and variances.
template <class T> struct MeansAndVariances {
    using W = Widened<T>;
    using Fold = Moments<W>;
    static constexpr int OPERANDS = 1;

    W *means, *variances;
    const T* x;

    template <int WIDTH, class Offsets> auto read(Offsets at, const i64*, i64, int) const {
        auto pack = load<WIDTH>(x + at.of[0]);
        return several<WIDTH>([&](int k) { return typename Fold::State{1, widen(pack[k]), 0}; });
    }

    void write(i64 offset, typename Fold::State total) const {
        means[offset] = total.mean;
        variances[offset] = total.squares / total.count;
    }
};

// The input of a norm, with its statistics.
template <class T> struct Standardized {
    using W = Widened<T>;

    const T* x;
    const W *means, *variances;
    f64 eps;

    struct Score {
        W standard, scale;
    };

    template <int WIDTH, class Offsets> auto read(Offsets at, const i64* steps) const {
        auto pack = load<WIDTH>(x + at.of[0]);
        auto mean = load<WIDTH>(means + at.of[1], steps[1]), variance = load<WIDTH>(variances + at.of[1], steps[1]);
        return several<WIDTH>([&](int k) {
            W scale = inverse_deviation(variance[k], eps);
            return Score{(widen(pack[k]) - mean[k]) * scale, scale};
        });
    }
};

template <class T, class Index, int WIDTH> struct Normalize {
    T* out;
    Standardized<T> input;
    const Widened<T> *weight, *bias;
    i64 steps[3];
    Walk<Index, 3> walk;

    void run() const {
        if (thread_number() >= walk.count) return;
        auto at = walk.at(thread_number());
        auto scores = input.template read<WIDTH>(at, steps);
        auto scales = load<WIDTH>(weight + at.of[2], steps[2]), shifts = load<WIDTH>(bias + at.of[2], steps[2]);
        store<WIDTH>(out + at.of[0], [&](int k) { return fma(scores.of[k].standard, scales[k], shifts[k]); });
    }
};

// The task of `Reduce` that sums the cotangent times the standard scores, and the cotangent alone. Over the elements of
// a channel, these are the gradients of the weight and the bias. If `WEIGHTED`, the cotangent is that of the scores.
template <class T, class G, bool WEIGHTED> struct CotangentSums {
    using W = Widened<T>;
    using Fold = Each<Sum<W>, 2>;
    static constexpr int OPERANDS = 3;

    W *slopes, *shifts;
    const G* g;
    Standardized<T> input;
    const W* weight;

    template <int WIDTH, class Offsets> auto read(Offsets at, const i64* steps, i64, int) const {
        auto cotangents = load<WIDTH>(g + at.of[0]);
        auto scores = input.template read<WIDTH>(at, steps);
        return several<WIDTH>([&](int k) {
            W own = cast<W>(cotangents[k]) * (WEIGHTED ? load<WIDTH>(weight + at.of[2], steps[2])[k] : 1);
            return Several<W, 2>{own * scores.of[k].standard, own};
        });
    }

    void write(i64 offset, Several<W, 2> total) const {
        slopes[offset] = total.of[0];
        shifts[offset] = total.of[1];
    }
};

// The gradient of the input of `Normalize`, from the `CotangentSums` of each group. For `Batch` a group is a channel,
// and the sums are not yet weighted.
template <class T, class G, class Index, int WIDTH, Statistics STATISTICS> struct NormalizeGrad {
    using W = Widened<T>;

    W* out;
    const W *slopes, *shifts;
    const G* g;
    Standardized<T> input;
    const W* weight;
    // The reciprocal of the number of elements in a group.
    f64 share;
    i64 steps[3];
    Walk<Index, 3> walk;

    void run() const {
        if (thread_number() >= walk.count) return;
        auto at = walk.at(thread_number());
        auto cotangents = load<WIDTH>(g + at.of[0]);
        auto scores = input.template read<WIDTH>(at, steps);
        auto scales = load<WIDTH>(weight + at.of[2], steps[2]);
        auto slope = load<WIDTH>(slopes + at.of[1], steps[1]), shift = load<WIDTH>(shifts + at.of[1], steps[1]);
        store<WIDTH>(out + at.of[0], [&](int k) {
            W fitted = STATISTICS == Given ? 0 : fma(scores.of[k].standard, slope[k], shift[k]) * W(share);
            if (STATISTICS == Batch) fitted *= scales[k];
            return (cast<W>(cotangents[k]) * scales[k] - fitted) * scores.of[k].scale;
        });
    }
};
