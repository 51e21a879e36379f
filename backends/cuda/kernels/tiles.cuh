// The operands of attention. Each warp keeps 16 rows of some matrices in registers, while its block streams the rows of
// others through shared memory, a tile at a time.

constexpr int WARP_ROWS = 16, BLOCK_ROWS = BLOCK / WARP * WARP_ROWS;

// This thread's place in the fragments of `mma.cuh`.
inline int fragment_row() { return threadIdx.x % WARP / 4; }
inline int fragment_column() { return threadIdx.x % 4; }

// Calls `visit(k)` for each `k` below `N`, unrolled so that `k` can index registers.
template <int N, class Visit> void unrolled(Visit visit) {
#pragma unroll
    for (int k = 0; k < N; k++) visit(k);
}

// The fold of `value` over the four threads that share a row.
template <class Fold> f32 over_row(f32 value) {
    value = Fold::join(value, shuffle(value, 1));
    return Fold::join(value, shuffle(value, 2));
}

// Each row of an input starts at a multiple of 16 bytes, and is padded to one with zeros.
template <class T> struct Matrix {
    T* first;
    i64 stride;
    int rows, columns;

    T* at(int row, int column) const { return first + row * stride + column; }
};

// A matrix for each head. Heads are numbered over two dims, of which the second has `inner` items.
template <class T> struct Heads {
    T* first;
    i64 strides[3], inner, rows, columns;

    Matrix<T> of(u32 head) const {
        T* own = first + head / u32(inner) * strides[0] + head % u32(inner) * strides[1];
        return {own, strides[2], int(rows), int(columns)};
    }
};

// A warp's rows of a result, in groups of eight columns. Element `k` of a group is in the thread's row `k / 2`.
template <int COLUMNS> struct Accumulator {
    Sums groups[COLUMNS / 8] = {};

    // Calls `visit(sum, other_sum, row, column)`, where `row` is 0 or 1.
    template <class Visit> void each_with(Accumulator& other, Visit visit) {
        unrolled<COLUMNS / 2>([&](int k) {
            int column = k / 4 * 8 + 2 * fragment_column() + k % 2;
            visit(groups[k / 4].of[k % 4], other.groups[k / 4].of[k % 4], k % 4 / 2, column);
        });
    }

    template <class Visit> void each(Visit visit) {
        each_with(*this, [&](f32& sum, f32, int row, int column) { visit(sum, row, column); });
    }

    template <class T> void write(Matrix<T> out, int top, Several<f32, 2> factors) const {
        unrolled<COLUMNS / 4>([&](int k) {
            int row = top + k % 2 * 8 + fragment_row(), column = k / 2 * 8 + 2 * fragment_column();
            auto value = [&](int next) { return groups[k / 2].of[k % 2 * 2 + next] * factors.of[k % 2]; };
            if (row >= out.rows || column >= out.columns) return;
            if (out.columns % 2 == 0) return store<2>(out.at(row, column), value);
            *out.at(row, column) = cast<T>(value(0));
            if (column + 1 < out.columns) *out.at(row, column + 1) = cast<T>(value(1));
        });
    }
};

// A warp's rows of a matrix of up to `WIDTH` columns, as left operands.
template <class T, int WIDTH> struct Rows {
    static constexpr int PER_WORD = 4 / sizeof(T), STEPS = WIDTH / PER_WORD / 8;

    Left steps[STEPS];

    Rows(Matrix<const T> matrix, int top) {
        unrolled<4 * STEPS>([&](int k) {
            int row = top + k % 2 * 8 + fragment_row(), column = (k / 2 * 4 + fragment_column()) * PER_WORD;
            bool inside = row < matrix.rows && column < matrix.columns;
            steps[k / 4].of[k % 4] = inside ? *reinterpret_cast<const u32*>(matrix.at(row, column)) : 0;
        });
    }

    // The dot products of this thread's two rows with the same rows of `other`.
    Several<f32, 2> dot(const Rows& other) const {
        f32 sums[2] = {};
        unrolled<4 * STEPS>([&](int k) {
            auto a = from_bits<Pack<T, PER_WORD>>(steps[k / 4].of[k % 4]);
            auto b = from_bits<Pack<T, PER_WORD>>(other.steps[k / 4].of[k % 4]);
            unrolled<PER_WORD>([&](int part) { sums[k % 2] = fma(widen(a[part]), widen(b[part]), sums[k % 2]); });
        });
        return several<2>([&](int row) { return over_row<Sum<f32>>(sums[row]); });
    }
};

// `ROWS` rows of a matrix in shared memory. Rows are padded, so that a column lies in different banks.
template <class T, int ROWS, int WIDTH> struct alignas(16) Tile {
    static constexpr int CHUNK = 16 / sizeof(T), CHUNKS = WIDTH / CHUNK;

    T elements[ROWS][WIDTH + CHUNK];

    // Starts to copy the rows from `top` on. The whole block must call it.
    void fetch(Matrix<const T> matrix, int top) {
        unrolled<(ROWS * CHUNKS + BLOCK - 1) / BLOCK>([&](int turn) {
            u32 chunk = turn * BLOCK + threadIdx.x % BLOCK;
            int row = chunk / CHUNKS, column = chunk % CHUNKS * CHUNK;
            bool inside = top + row < matrix.rows && column < matrix.columns;
            const T* source = matrix.at(lesser(top + row, matrix.rows - 1), lesser(column, matrix.columns - CHUNK));
            if (row < ROWS) copy_async(&elements[row][column], source, inside);
        });
    }

    // `left * tileᵀ`
    template <bool SWAPPED = false> Accumulator<ROWS> dots(const Rows<T, WIDTH>& left) const {
        Accumulator<ROWS> result;
        int lane = threadIdx.x % WARP;
        unrolled<CHUNKS / 2>([&](int step) {
            unrolled<ROWS / 16>([&](int pair) {
                u32 words[4];
                load_matrices<false>(words, &elements[pair * 16 + lane / 16 * 8 + lane % 8][(2 * step + lane / 8 % 2) * CHUNK]);
                multiply_add<T, SWAPPED>(result.groups[2 * pair], left.steps[step], {words[0], words[1]});
                multiply_add<T, SWAPPED>(result.groups[2 * pair + 1], left.steps[step], {words[2], words[3]});
            });
        });
        return result;
    }

    // `sums += weights * tile`, with the weights rounded to `T`.
    void mix(Accumulator<WIDTH>& sums, const Accumulator<ROWS>& weights) const {
        int lane = threadIdx.x % WARP;
        if constexpr (is_half<T>) {
            unrolled<ROWS / 16>([&](int step) {
                Left left = several<4>([&](int k) {
                    const f32* pair = weights.groups[2 * step + k / 2].of + k % 2 * 2;
                    return pair_of<T>(pair[0], pair[1]);
                });
                unrolled<WIDTH / 16>([&](int pair) {
                    u32 words[4];
                    load_matrices<true>(words, &elements[step * 16 + lane % 16][pair * 16 + lane / 16 * 8]);
                    multiply_add<T>(sums.groups[2 * pair], left, {words[0], words[1]});
                    multiply_add<T>(sums.groups[2 * pair + 1], left, {words[2], words[3]});
                });
            });
        } else {
            // The inner dim is taken in the order 0, 2, 4, 6, 1, 3, 5, 7, so that each thread has the weights it needs.
            unrolled<ROWS / 8>([&](int step) {
                Left left = several<4>([&](int k) { return from_bits<u32>(weights.groups[step].of[k % 2 * 2 + k / 2]); });
                unrolled<WIDTH / 8>([&](int group) {
                    multiply_add<T>(sums.groups[group], left, several<2>([&](int k) {
                        return from_bits<u32>(elements[step * 8 + 2 * fragment_column() + k][group * 8 + fragment_row()]);
                    }));
                });
            });
        }
    }
};

// Calls `use(stage, top)` for each `top` in steps of `ROWS`, once `fetch(stage, top)` has arrived. The next fetch runs
// meanwhile. The whole block must call it.
template <class Stage, int ROWS, class Fetch, class Use> void stream(int first, int end, Fetch fetch, Use use) {
    __shared__ Stage stages[2];
    if (first < end) fetch(stages[0], first);
    for (int top = first, turn = 0; top < end; top += ROWS, turn ^= 1) {
        wait_for_copies();
        __syncthreads();
        if (top + ROWS < end) fetch(stages[turn ^ 1], top + ROWS);
        use(stages[turn], top);
    }
}
