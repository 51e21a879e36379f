// Scans along rows. A long row is cut into pieces: one pass reduces each piece, and a second scans each from the total
// of the pieces before it.

template <class T> struct LogSumExp : Plain<T> {
    static T join(T a, T b) { return log_add_exp(a, b); }
};

// The affine map `y -> term + link * y`. If `cut`, it ignores `y`, even an infinite one.
template <class T> struct Recurrence {
    struct State {
        T term, link;
        bool cut;
    };

    static State lift(State step, i64) { return step; }
    static T finish(State total) { return total.term; }
    static State join(State a, State b) {
        return b.cut ? b : State{plus(times(a.term, b.link), b.term), times(a.link, b.link), a.cut};
    }
};

template <class In> struct Rows {
    const In* elements;
    i64 len;

    In at(i64 row, i64 position) const { return elements[row * len + position]; }
};

template <class In, class T> struct Linked {
    Rows<In> terms, links;

    typename Recurrence<T>::State at(i64 row, i64 position) const {
        T link = position == 0 ? cast<T>(0) : cast<T>(links.at(row, position - 1));
        return {cast<T>(terms.at(row, position)), link, link == cast<T>(0)};
    }
};

template <class Fold, class Source, class Out> struct Scan {
    using State = typename Fold::State;
    static_assert(sizeof(State) <= 48);

    Source source;
    State* totals;
    // Null in the pass that fills `totals`.
    Out* out;
    i64 rows, len, pieces, piece_len;

    void run() const {
        i64 row = thread_number() / pieces, piece = thread_number() % pieces;
        if (row >= rows) return;
        i64 position = piece * piece_len, end = lesser(position + piece_len, len);
        State total = Fold::lift(source.at(row, position), position);
        if (out && piece > 0) {
            State before = totals[row * pieces];
            for (i64 other = 1; other < piece; other++) before = Fold::join(before, totals[row * pieces + other]);
            total = Fold::join(before, total);
        }
        while (true) {
            if (out) out[row * len + position] = cast<Out>(Fold::finish(total));
            if (++position == end) break;
            total = Fold::join(total, Fold::lift(source.at(row, position), position));
        }
        if (!out) totals[row * pieces + piece] = total;
    }
};
