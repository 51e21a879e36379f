// Softmax, cross-entropy and their gradients. A team takes each row.

// The row of one team. A team past the last row has no elements, but must still reach every barrier.
struct Row {
    i64 number, start, len;
};

struct Rows {
    Team team;
    i64 count, len;

    Row own() const { return {team.number(), team.number() * len, team.number() < count ? len : 0}; }
};

// The maximum of a row, `peak`, and the sum of `exp(x - peak)`.
template <class T> struct Normalizer {
    using W = Widened<T>;

    const T* x;
    W peak, total;

    Normalizer(Team team, const T* elements, Row row) : x(elements + row.start) {
        peak = team.fold<Max<W>>(row.len, [&](i64 i) { return widen(x[i]); });
        total = team.fold<Sum<W>>(row.len, [&](i64 i) { return exp(shifted(i)); });
    }

    W shifted(i64 i) const { return widen(x[i]) - peak; }
};

template <class T, bool LOG> struct Softmax {
    T* out;
    const T* x;
    Rows rows;

    void run() const {
        Row row = rows.own();
        Normalizer<T> scores(rows.team, x, row);
        auto term = LOG ? log(scores.total) : 1 / scores.total;
        rows.team.share(row.len, [&](i64 i) {
            out[row.start + i] = cast<T>(LOG ? scores.shifted(i) - term : exp(scores.shifted(i)) * term);
        });
    }
};

template <class T, bool LOG> struct SoftmaxGrad {
    T* out;
    const T *g, *y;
    Rows rows;

    void run() const {
        Row row = rows.own();
        auto total = rows.team.fold<Sum<Widened<T>>>(row.len, [&](i64 i) {
            return LOG ? widen(g[row.start + i]) : widen(g[row.start + i]) * widen(y[row.start + i]);
        });
        rows.team.share(row.len, [&](i64 i) {
            auto slope = widen(g[row.start + i]), result = widen(y[row.start + i]);
            out[row.start + i] = cast<T>(LOG ? slope - exp(result) * total : result * (slope - total));
        });
    }
};

template <class T> struct CrossEntropy {
    f64* losses;
    const T* logits;
    const i64* classes;
    i64 ignored;
    Alarm alarm;
    Rows rows;

    void run() const {
        Row row = rows.own();
        Normalizer<T> scores(rows.team, logits, row);
        if (row.number >= rows.count || rows.team.member() != 0) return;
        i64 label = classes[row.number];
        bool counts = label != ignored, valid = label >= 0 && label < row.len;
        if (counts && !valid) alarm.raise(label, row.len);
        losses[row.number] = !counts ? 0 : valid ? log(scores.total) - scores.shifted(label) : undefined<f64>();
    }
};

template <class T> struct CrossEntropyGrad {
    T* out;
    const T* logits;
    const i64* classes;
    const f64* scale;
    i64 ignored;
    Rows rows;

    void run() const {
        Row row = rows.own();
        Normalizer<T> scores(rows.team, logits, row);
        if (row.len == 0) return;
        i64 label = classes[row.number];
        auto factor = (label >= 0 && label < row.len ? Widened<T>(*scale) : undefined<Widened<T>>()) / scores.total;
        rows.team.share(row.len, [&](i64 i) {
            auto share = exp(scores.shifted(i)) - (i == label ? scores.total : 0);
            out[row.start + i] = cast<T>(label == ignored ? 0 : share * factor);
        });
    }
};
