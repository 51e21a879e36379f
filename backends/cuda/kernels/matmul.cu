// The product of matrices with any strides, for what cuBLAS does not support: mainly integers.

constexpr int TILE = 16;
static_assert(TILE * TILE == BLOCK);

template <class T> struct Matrices {
    T* first;
    i64 down, along;

    T& at(i64 start, i64 row, i64 column) const { return first[start + row * down + column * along]; }
};

// A block computes one tile of one product, and sums in `Total`.
template <class T, class Total, class Index> struct Product {
    Matrices<T> out;
    Matrices<const T> a, b;
    i64 rows, inner, columns;
    Immediate alpha, beta;
    Walk<Index, 3> batch;

    void run() const {
        __shared__ Total left[TILE][TILE], right[TILE][TILE];
        i64 across = (columns + TILE - 1) / TILE, tiles = across * ((rows + TILE - 1) / TILE);
        i64 tile = blockIdx.x % tiles;
        auto start = batch.at(blockIdx.x / tiles);
        int y = threadIdx.x / TILE, x = threadIdx.x % TILE;
        i64 row = tile / across * TILE + y, column = tile % across * TILE + x;
        Total zero = cast<Total>(0), total = zero;
        for (i64 k = 0; k < inner; k += TILE) {
            left[y][x] = row < rows && k + x < inner ? cast<Total>(a.at(start.of[1], row, k + x)) : zero;
            right[y][x] = k + y < inner && column < columns ? cast<Total>(b.at(start.of[2], k + y, column)) : zero;
            __syncthreads();
            for (int step = 0; step < TILE; step++) total = plus(total, times(left[y][step], right[step][x]));
            __syncthreads();
        }
        if (row >= rows || column >= columns) return;
        T& element = out.at(start.of[0], row, column);
        Total keep = from_bits<Total>(beta);
        if (inner > 0) total = times(from_bits<Total>(alpha), total);
        element = cast<T>(keep == zero ? total : plus(total, times(keep, cast<Total>(element))));
    }
};
