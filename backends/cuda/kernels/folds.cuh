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

// `size` threads of a block that work on one lane. They are `spacing` apart, and both numbers are powers of two.
struct Team {
    i64 size, spacing;

    int member() const { return int(threadIdx.x / u32(spacing)) & int(size - 1); }

    // The index of this thread's team, given the index of its `block`.
    i64 number(i64 block = blockIdx.x) const {
        u32 within = spacing == 1 ? threadIdx.x / u32(size) : threadIdx.x & u32(spacing - 1);
        return block * (BLOCK / u32(size)) + within;
    }

    // All-reduce: gives each member the join of the team's states. Every thread of the block must call it.
    template <class Fold> typename Fold::State join(typename Fold::State own) const {
        __shared__ typename Fold::State states[BLOCK];
        if (size == 1) return own;
        int place = member();
        states[threadIdx.x] = own;
        __syncthreads();
        for (int half = int(size) / 2; half > 0; half /= 2) {
            if (place < half) states[threadIdx.x] = own = Fold::join(own, states[threadIdx.x + half * int(spacing)]);
            __syncthreads();
        }
        own = states[threadIdx.x - place * int(spacing)];
        __syncthreads();
        return own;
    }

    // Calls `visit` on this member's share of `0..len`.
    template <class Visit> void share(i64 len, Visit visit) const {
#pragma unroll 4
        for (i64 position = member(); position < len; position += size) visit(position);
    }

    // The fold of `term` over `0..len`. Every thread of the block must call it; a thread with no lane passes `len = 0`.
    template <class Fold, class Term> typename Fold::State fold(i64 len, Term term) const {
        auto own = Fold::neutral();
        share(len, [&](i64 position) { own = Fold::join(own, term(position)); });
        return join<Fold>(own);
    }
};
