// Softmax, cross-entropy and their gradients.

// The maximum of a row, `peak`, and the sum of `exp(x - peak)`.
template <class T, int WIDTH> struct Normalizer {
    using W = Widened<T>;

    W peak = -infinite<W>(), total = 0;

    // One pass finds both: a thread rescales its sum whenever its own maximum rises.
    Normalizer(Row<WIDTH> row, const T* x) {
        row.each(row.of(x), [&](i64, auto scores) {
            rescale(join_all<Max<W>, WIDTH>([&](int k) { return widen(scores[k]); }));
            W shift = peak == -infinite<W>() ? 0 : peak;
            total += join_all<Sum<W>, WIDTH>([&](int k) { return exp(widen(scores[k]) - shift); });
        });
        rescale(row.team.template join<Max<W>>(peak));
        total = row.team.template join<Sum<W>>(total);
    }

    void rescale(W candidate) {
        if (candidate <= peak) return;
        total *= exp(peak - candidate);
        peak = greater(peak, candidate);
    }

    W shifted(T score) const { return widen(score) - peak; }
};

template <class T, int WIDTH, bool LOG> struct Softmax {
    T* out;
    const T* x;
    Rows rows;

    void run() const {
        auto row = rows.own<WIDTH>();
        Normalizer<T, WIDTH> all(row, x);
        auto term = LOG ? log(all.total) : 1 / all.total;
        row.each(row.of(x), [&](i64 column, auto scores) {
            store<WIDTH>(out + row.start + column, [&](int k) {
                return LOG ? all.shifted(scores[k]) - term : exp(all.shifted(scores[k])) * term;
            });
        });
    }
};

template <class T, int WIDTH, bool LOG> struct SoftmaxGrad {
    T* out;
    const T *g, *y;
    Rows rows;

    void run() const {
        auto row = rows.own<WIDTH>();
        auto total = row.template fold<Sum<Widened<T>>>(row.of(g, y), [&](i64, auto both, int k) {
            return LOG ? widen(both.first[k]) : widen(both.first[k]) * widen(both.second[k]);
        });
        row.each(row.of(g, y), [&](i64 column, auto both) {
            store<WIDTH>(out + row.start + column, [&](int k) {
                auto slope = widen(both.first[k]), result = widen(both.second[k]);
                return LOG ? slope - exp(result) * total : result * (slope - total);
            });
        });
    }
};

// The loss of each row.
template <class T, int WIDTH> struct CrossEntropy {
    Widened<T>* losses;
    const T* logits;
    const i64* classes;
    i64 ignored;
    Alarm alarm;
    Rows rows;

    void run() const {
        auto row = rows.own<WIDTH>();
        Normalizer<T, WIDTH> all(row, logits);
        if (row.number >= rows.count || rows.team.member() != 0) return;
        i64 label = classes[row.number];
        bool counts = label != ignored, valid = label >= 0 && label < rows.len;
        if (counts && !valid) alarm.raise(label, rows.len);
        auto loss = valid ? log(all.total) - all.shifted(logits[row.start + label]) : undefined<Widened<T>>();
        losses[row.number] = counts ? loss : 0;
    }
};

// One block writes the sum of `terms`. For a `mean`, it divides by the number of `classes` that are not ignored.
template <class In, class Out> struct Average {
    Out* out;
    const In* terms;
    const i64* classes;
    i64 term_count, class_count, ignored, mean;

    void run() const {
        Team block{BLOCK, 1};
        auto itself = [](i64, auto x) { return cast<f64>(x); };
        f64 total = block.fold<Sum<f64>, 8>(term_count, [&](i64 at) { return terms[at]; }, itself);
        if (mean) total /= block.fold<Sum<f64>, 8>(class_count, [&](i64 at) { return classes[at] != ignored; }, itself);
        if (threadIdx.x == 0) *out = cast<Out>(total);
    }
};

template <class T, int WIDTH> struct CrossEntropyGrad {
    T* out;
    const T* logits;
    const i64* classes;
    const Widened<T>* scale;
    i64 ignored;
    Rows rows;

    void run() const {
        auto row = rows.own<WIDTH>();
        Normalizer<T, WIDTH> all(row, logits);
        if (row.packs == 0) return;
        i64 label = classes[row.number];
        auto factor = (label >= 0 && label < rows.len ? *scale : undefined<Widened<T>>()) / all.total;
        row.each(row.of(logits), [&](i64 column, auto scores) {
            store<WIDTH>(out + row.start + column, [&](int k) {
                auto share = exp(all.shifted(scores[k])) - (column + k == label ? all.total : 0);
                return label == ignored ? 0 : share * factor;
            });
        });
    }
};
