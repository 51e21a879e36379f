// Reduction operators (folds), and teams of threads that reduce together.
//
// A fold lifts each element to a `State`, joins states, and finishes with a value. `join` is associative.

// A fold whose state is its value.
template <class T> struct Plain {
    using State = T;
    template <class In> static T lift(In x, i64) { return cast<T>(x); }
    static T finish(T total) { return total; }
};

template <class T> struct Sum : Plain<T> {
    static T neutral() { return cast<T>(0); }
    static T join(T a, T b) { return plus(a, b); }
};

template <class T> struct Prod : Plain<T> {
    static T neutral() { return cast<T>(1); }
    static T join(T a, T b) { return times(a, b); }
};

template <class T> struct Max : Plain<T> {
    static T neutral() { return same<T, i64> || is_float<T> ? cast<T>(-infinite<f32>()) : T(0); }
    static T join(T a, T b) { return greater(a, b); }
};

template <class T> struct Min : Plain<T> {
    static T neutral() { return cast<T>(infinite<f32>()); }
    static T join(T a, T b) { return lesser(a, b); }
};

template <class T> struct Last : Plain<T> {
    static T join(T, T b) { return b; }
};

// The position of the first or the last of the greatest or the least elements. NaN wins.
template <class T, bool GREATEST, bool LAST> struct Extremum {
    struct State {
        T value;
        i64 position;
    };

    static State neutral() { return {T(0), -1}; }
    template <class In> static State lift(In x, i64 position) { return {cast<T>(x), position}; }
    static i64 finish(State best) { return best.position; }

    static bool beats(T a, T b) { return b == b && (a != a || (GREATEST ? a > b : a < b)); }

    static State join(State a, State b) {
        if (a.position < 0 || b.position < 0) return a.position < 0 ? b : a;
        if (beats(a.value, b.value)) return a;
        return beats(b.value, a.value) || (b.position > a.position) == LAST ? b : a;
    }
};

// `N` folds side by side.
template <class Fold, int N> struct Each {
    using State = Several<typename Fold::State, N>;

    static State neutral() { return several<N>([](int) { return Fold::neutral(); }); }
    static State join(State a, State b) { return several<N>([&](int k) { return Fold::join(a.of[k], b.of[k]); }); }
};

// The join of `state(k)` for `N` values of `k`, in a balanced tree.
template <class Fold, int N, class Item> typename Fold::State join_all(Item state, int first = 0) {
    if constexpr (N == 1) return state(first);
    else return Fold::join(join_all<Fold, N / 2>(state, first), join_all<Fold, N - N / 2>(state, first + N / 2));
}

// `size` threads of a block that work on one lane. They are `spacing` apart, and both numbers are powers of two.
struct Team {
    i64 size, spacing;

    static int log2(i64 power) { return 31 - __clz(int(power)); }

    int member() const { return int(threadIdx.x >> log2(spacing)) & int(size - 1); }

    // The index of this thread's team, given the index of its `block`.
    i64 number(i64 block = blockIdx.x) const {
        u32 within = spacing == 1 ? threadIdx.x >> log2(size) : threadIdx.x & u32(spacing - 1);
        return block * (BLOCK >> log2(size)) + within;
    }

    // All-reduce: gives each member the join of the team's states. Every thread of the block must call it.
    template <class Fold> typename Fold::State join(typename Fold::State own) const {
        __shared__ typename Fold::State states[BLOCK];
        int reach = int(size * spacing), step = greater(int(spacing), WARP);
        for (int gap = int(spacing); gap < lesser(reach, WARP); gap *= 2) own = Fold::join(own, shuffle(own, gap));
        if (reach <= step) return own;
        states[threadIdx.x] = own;
        __syncthreads();
        int first = threadIdx.x & ~(reach - step);
        own = states[first];
        for (int other = step; other < reach; other += step) own = Fold::join(own, states[first + other]);
        __syncthreads();
        return own;
    }

    // Calls `visit(position, fetch(position))` on this member's share of `0..len`. The loads belong in `fetch`, which
    // runs `DEPTH` times ahead of the visits.
    template <int DEPTH = 4, class Fetch, class Visit> void share(i64 len, Fetch fetch, Visit visit) const {
        for (i64 first = member(); first < len; first += DEPTH * size) {
            auto fetched = several<DEPTH>([&](int k) { return fetch(lesser(first + k * size, len - 1)); });
#pragma unroll
            for (int k = 0; k < DEPTH; k++) {
                if (first + k * size < len) visit(first + k * size, fetched.of[k]);
            }
        }
    }

    // The fold of `term(position, fetch(position))` over `0..len`. Every thread of the block must call it; a thread
    // with no lane passes `len = 0`.
    template <class Fold, int DEPTH = 4, class Fetch, class Term> auto fold(i64 len, Fetch fetch, Term term) const {
        auto own = Fold::neutral();
        share<DEPTH>(len, fetch, [&](i64 position, auto fetched) { own = Fold::join(own, term(position, fetched)); });
        return join<Fold>(own);
    }
};
