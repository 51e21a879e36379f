// Attention that never stores its weights, as in FlashAttention-2 (Dao, 2023). Scores are in units of `log 2`.
//
// Backward is two kernels, one over queries and one over keys. Both recompute the weights, so neither needs atomic
// sums.

constexpr f32 LOG2_E = 1.44269504088896340736f, LEAST_FLOAT = -3.40282347e38f;

// Dropout by a hash of each weight's position. The CPU drops the same weights for the same key.
struct Dropout {
    u64 state, threshold;
    Immediate factor;

    // One step of SplitMix64.
    u64 stream(u64 row) const {
        u64 x = (state ^ row) + 0x9e3779b97f4a7c15;
        x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
        x = (x ^ x >> 27) * 0x94d049bb133111eb;
        return x ^ x >> 31;
    }

    // The finaliser of MurmurHash3.
    static u32 mix(u32 x) {
        x = (x ^ x >> 16) * 0x85ebca6b;
        x = (x ^ x >> 13) * 0xc2b2ae35;
        return x ^ x >> 16;
    }

    template <class T = f32> T multiplier(u64 row, u32 column) const {
        u64 own = stream(row);
        return mix(mix(u32(own) + column) ^ u32(own >> 32)) < u32(threshold) ? 0 : from_bits<T>(factor);
    }
};

template <class T> struct DropoutMask {
    T* out;
    i64 count, len;
    Dropout dropout;

    void run() const {
        if (thread_number() >= count) return;
        out[thread_number()] = dropout.multiplier<T>(thread_number() / len, u32(thread_number() % len));
    }
};

// What backward needs of each query: the statistics of its softmax, and the weighted mean of its weights' cotangents.
struct alignas(16) Query {
    f32 peak, factor, mean, unused;
};

// `Mask` is `bool`, `f32` or `void`. Queries, keys and values have at most `WIDTH` features.
template <class T, int WIDTH, class Mask, bool DROPS, int MOST_ROWS> struct Attention {
    // The rows of a tile, so that two stages fit in 48 KiB.
    static constexpr int TILE = WIDTH * sizeof(T) <= 128 ? MOST_ROWS : 32;
    using Own = Rows<T, WIDTH>;
    using Scores = Accumulator<TILE>;
    using Result = Accumulator<WIDTH>;
    using Streamed = Tile<T, TILE, WIDTH>;

    Heads<const T> query, key, value;
    Heads<const Mask> mask;
    i64 mask_step, heads, causal;
    f64 scale;
    Dropout dropout;

    u32 head() const { return blockIdx.x % u32(heads); }
    static int warp_offset() { return threadIdx.x / WARP * WARP_ROWS; }

    // Scales and masks the scores of a warp's rows from `top` on against a tile's from `left` on. The warp's rows are
    // queries, or `BY_KEYS` keys.
    template <bool BY_KEYS> void prepare(Scores& scores, int top, int left) const {
        int first_query = BY_KEYS ? left : top, last_key = BY_KEYS ? top + WARP_ROWS - 1 : left + TILE - 1;
        int queries = int(query.rows), keys = int(key.rows), last_query = first_query + (BY_KEYS ? TILE : WARP_ROWS) - 1;
        f32 factor = f32(scale) * LOG2_E;
        scores.each([&](f32& score, int, int) { score *= factor; });
        if (same<Mask, void> && last_key < keys && last_query < queries && !(causal && last_key > first_query)) return;
        // Each row sees `count` columns from `first` on.
        int own[2], first[2], count[2];
        unrolled<2>([&](int row) {
            int mine = own[row] = top + 8 * row + fragment_row();
            int start = BY_KEYS && causal ? mine : 0, end = BY_KEYS ? queries : causal ? lesser(mine + 1, keys) : keys;
            first[row] = start - left;
            count[row] = mine < (BY_KEYS ? keys : queries) ? greater(end - start, 0) : 0;
        });
        scores.each([&](f32& score, int row, int column) {
            bool seen = u32(column - first[row]) < u32(count[row]);
            if constexpr (!same<Mask, void>) {
                int i = BY_KEYS ? left + column : own[row], j = BY_KEYS ? own[row] : left + column;
                Mask given = seen ? mask.of(head()).at(i, 0)[j * mask_step] : Mask(0);
                if constexpr (same<Mask, bool>) seen = given;
                else score += isinf(given) ? given : greater(given * LOG2_E, LEAST_FLOAT);
            }
            if (!seen) score = -infinite<f32>();
        });
    }

    f32 kept(int query_number, int key_number) const {
        return DROPS ? dropout.multiplier(head() * query.rows + query_number, key_number) : 1;
    }

    // The first query of this warp. The blocks that see most keys start first.
    int first_query() const {
        return (int((query.rows - 1) / BLOCK_ROWS) - int(blockIdx.x / u32(heads))) * BLOCK_ROWS + warp_offset();
    }

    // Calls `use(scores, keys, values, first_key)` for each tile that this warp's `queries` can see.
    template <class Use> void over_keys(const Own& queries, Use use) const {
        struct Stage {
            Streamed keys, values;
        };
        int top = first_query(), end = int(causal ? lesser<i64>(key.rows, top - warp_offset() + BLOCK_ROWS) : key.rows);
        Matrix<const T> keys = key.of(head()), values = value.of(head());
        auto fetch = [&](Stage& stage, int left) {
            stage.keys.fetch(keys, left);
            stage.values.fetch(values, left);
        };
        stream<Stage, TILE>(0, end, fetch, [&](const Stage& stage, int left) {
            if (top >= query.rows || (causal && left >= top + WARP_ROWS)) return;
            Scores scores = stage.keys.dots(queries);
            prepare<false>(scores, top, left);
            use(scores, stage.keys, stage.values, left);
        });
    }
};

// What is subtracted from scores whose maximum is `peak`. Zero for a query that sees no key, which avoids NaN.
inline f32 shift_of(f32 peak) { return peak == -infinite<f32>() ? 0 : peak; }

template <class T, int WIDTH, class Mask, bool DROPS> struct Attend {
    using Problem = Attention<T, WIDTH, Mask, DROPS, 64>;

    Heads<T> out;
    Pack<f32, 2>* statistics;
    Problem problem;

    void run() const {
        int top = problem.first_query(), own = top + fragment_row();
        typename Problem::Own queries(problem.query.of(problem.head()), top);
        typename Problem::Result sums;
        f32 peaks[2] = {-infinite<f32>(), -infinite<f32>()}, totals[2] = {};
        problem.over_keys(queries, [&](auto& scores, const auto&, const auto& values, int left) {
            f32 before[2] = {peaks[0], peaks[1]}, shifts[2], decays[2];
            scores.each([&](f32 score, int row, int) { peaks[row] = fmax(peaks[row], score); });
            unrolled<2>([&](int row) {
                shifts[row] = shift_of(peaks[row] = over_row<Max<f32>>(peaks[row]));
                totals[row] *= decays[row] = quick_exp2(before[row] - shifts[row]);
            });
            sums.each([&](f32& sum, int row, int) { sum *= decays[row]; });
            scores.each([&](f32& score, int row, int column) {
                totals[row] += score = quick_exp2(score - shifts[row]);
                score *= problem.kept(own + 8 * row, left + column);
            });
            values.mix(sums, scores);
        });
        auto factors = several<2>([&](int row) {
            f32 total = over_row<Sum<f32>>(totals[row]), factor = total == 0 ? 0 : 1 / total;
            if (own + 8 * row < out.rows && fragment_column() == 0) {
                statistics[problem.head() * out.rows + own + 8 * row] = {shift_of(peaks[row]), factor};
            }
            return factor;
        });
        sums.write(out.of(problem.head()), top, factors);
    }
};

// The gradient of the queries. It also fills `records` for `AttendGradKeys`.
template <class T, int WIDTH, class Mask, bool DROPS> struct AttendGradQueries {
    using Problem = Attention<T, WIDTH, Mask, DROPS, 32>;
    using Own = typename Problem::Own;

    Heads<T> of_query;
    Query* records;
    const Pack<f32, 2>* statistics;
    Heads<const T> out, g;
    Problem problem;

    void run() const {
        u32 head = problem.head();
        int top = problem.first_query(), own = top + fragment_row();
        Own queries(problem.query.of(head), top), cotangents(g.of(head), top);
        // The weighted mean of the weights' cotangents equals the shorter sum `dot(g, out)`.
        auto means = cotangents.dot(Own(out.of(head), top));
        auto mine = several<2>([&](int row) {
            i64 place = head * out.rows + own + 8 * row;
            if (own + 8 * row >= out.rows) return Query{};
            Query record{statistics[place][0], statistics[place][1], means.of[row]};
            if (fragment_column() == 0) records[place] = record;
            return record;
        });
        typename Problem::Result sums;
        problem.over_keys(queries, [&](auto& scores, const auto& keys, const auto& values, int left) {
            auto slopes = values.dots(cotangents);
            slopes.each_with(scores, [&](f32& slope, f32 score, int row, int column) {
                f32 weight = quick_exp2(score - mine.of[row].peak) * mine.of[row].factor;
                slope = (slope * problem.kept(own + 8 * row, left + column) - mine.of[row].mean) * weight;
            });
            keys.mix(sums, slopes);
        });
        sums.write(of_query.of(head), top, {f32(problem.scale), f32(problem.scale)});
    }
};

// The gradients of the keys and the values.
template <class T, int WIDTH, class Mask, bool DROPS> struct AttendGradKeys {
    using Problem = Attention<T, WIDTH, Mask, DROPS, 64>;
    static constexpr int TILE = Problem::TILE;

    struct Stage {
        typename Problem::Streamed queries, cotangents;
        Query records[TILE];
    };

    Heads<T> of_key, of_value;
    const Query* records;
    Heads<const T> g;
    Problem problem;

    void run() const {
        u32 head = problem.head();
        int first = blockIdx.x / u32(problem.heads) * BLOCK_ROWS, top = first + problem.warp_offset();
        typename Problem::Own keys(problem.key.of(head), top), values(problem.value.of(head), top);
        typename Problem::Result of_keys, of_values;
        Matrix<const T> queries = problem.query.of(head), cotangents = g.of(head);
        auto fetch = [&](Stage& stage, int left) {
            stage.queries.fetch(queries, left);
            stage.cotangents.fetch(cotangents, left);
            bool inside = left + int(threadIdx.x) < queries.rows;
            const Query* record = records + (inside ? head * g.rows + left + threadIdx.x : 0);
            if (threadIdx.x < TILE) copy_async(stage.records + threadIdx.x, record, inside);
        };
        stream<Stage, TILE>(problem.causal ? first : 0, queries.rows, fetch, [&](const Stage& stage, int left) {
            if (top >= of_key.rows || (problem.causal && left + TILE <= top)) return;
            auto weights = stage.queries.template dots<true>(keys);
            problem.template prepare<true>(weights, top, left);
            auto slopes = stage.cotangents.dots(values);
            slopes.each_with(weights, [&](f32& slope, f32& weight, int row, int column) {
                Query query = stage.records[column];
                f32 kept = problem.kept(left + column, top + 8 * row + fragment_row());
                weight = quick_exp2(weight - query.peak) * query.factor;
                slope = (slope * kept - query.mean) * weight;
                weight *= kept;
            });
            stage.cotangents.mix(of_values, weights);
            stage.queries.mix(of_keys, slopes);
        });
        of_keys.write(of_key.of(head), top, {f32(problem.scale), f32(problem.scale)});
        of_values.write(of_value.of(head), top, {1, 1});
    }
};

// Short rows leave enough registers for two blocks on a multiprocessor, so that one computes while the other waits.
template <class T, int WIDTH, class Mask, bool DROPS>
constexpr int resident_blocks<Attend<T, WIDTH, Mask, DROPS>> = WIDTH * sizeof(T) <= 128 ? 2 : 1;
template <class T, int WIDTH, class Mask, bool DROPS>
constexpr int resident_blocks<AttendGradQueries<T, WIDTH, Mask, DROPS>> = WIDTH * sizeof(T) <= 128 ? 2 : 1;
