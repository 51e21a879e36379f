// Scans along rows. A team of at most one warp takes each piece of a row.
//
// Where there are few rows, they are cut into pieces. One pass reduces each piece, a second scans those totals, and a
// third scans each piece from the total before it.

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

// `Fold` with a neutral state, which it need not have itself.
template <class Fold> struct Optional {
    struct State {
        typename Fold::State value;
        bool present;
    };

    static State join(State a, State b) {
        return !a.present ? b : !b.present ? a : State{Fold::join(a.value, b.value), true};
    }
};

enum Pass { Totals, Prefixes, Results };

template <class Fold, class Source, class Out, Pass PASS> struct Scan {
    using Maybe = Optional<Fold>;
    using State = typename Maybe::State;
    static_assert(sizeof(State) <= 64);
    // A thread takes this many adjacent elements at a time.
    static constexpr int ITEMS = 4;

    Source source;
    State* totals;
    Out* out;
    Team team;
    // For `Prefixes`, the rows are those of `totals`, in one piece.
    i64 rows, len, pieces, piece_len;

    State read(i64 row, i64 position) const {
        if constexpr (PASS == Prefixes) return totals[row * len + position];
        else return {Fold::lift(source.at(row, position), position), true};
    }

    void write(i64 row, i64 first, Several<State, ITEMS> prefixes) const {
        auto result = [&](int k) { return cast<Out>(Fold::finish(prefixes.of[k].value)); };
        if (PASS == Results && len % ITEMS == 0) return store<ITEMS>(out + row * len + first, result);
#pragma unroll
        for (int k = 0; k < ITEMS; k++) {
            if (first + k >= len) return;
            if (PASS == Prefixes) totals[row * len + first + k] = prefixes.of[k];
            else out[row * len + first + k] = result(k);
        }
    }

    void run() const {
        i64 row = team.number() / pieces, piece = team.number() % pieces, end = row < rows ? len : 0;
        State carried = PASS == Results && piece > 0 && row < rows ? totals[row * pieces + piece - 1] : State{};
        for (i64 done = 0; done < piece_len; done += ITEMS * team.size) {
            i64 first = piece * piece_len + done + ITEMS * team.member();
            auto own = several<ITEMS>([&](int k) { return first + k < end ? read(row, first + k) : State{}; });
#pragma unroll
            for (int k = 1; k < ITEMS; k++) own.of[k] = Maybe::join(own.of[k - 1], own.of[k]);
            // Groups of threads double in size. Each thread keeps its group's total, and that of the members before it.
            State total = own.of[ITEMS - 1], before{};
#pragma unroll 1
            for (int gap = 1; gap < team.size; gap *= 2) {
                State other = shuffle(total, gap);
                bool is_later = threadIdx.x & gap;
                if (is_later) before = Maybe::join(other, before);
                total = Maybe::join(is_later ? other : total, is_later ? total : other);
            }
            before = Maybe::join(carried, before);
            carried = Maybe::join(carried, total);
            if (PASS == Totals || first >= end) continue;
            write(row, first, several<ITEMS>([&](int k) { return Maybe::join(before, own.of[k]); }));
        }
        if (PASS == Totals && row < rows && team.member() == 0) totals[row * pieces + piece] = carried;
    }
};
