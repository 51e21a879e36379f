// Copies between stride orders. A block reads a tile along the input's rows and writes it along the output's.

// The output's elements are adjacent along a row, and the input's along a column.
template <class Out, class In, class Index, int TILE> struct Transpose {
    Out* out;
    const In* x;
    i64 rows, columns, row_stride, column_stride;
    // Strides in the output and in the input.
    Walk<Index, 2> batch;

    void run() const {
        constexpr int LINES = BLOCK / TILE, TURNS = TILE / LINES;
        // The padding spreads a column over all banks.
        __shared__ Out tile[TILE][TILE + (sizeof(Out) < 4 ? 4 / sizeof(Out) : 1)];
        u32 across = u32((columns + TILE - 1) / TILE), tiles = across * u32((rows + TILE - 1) / TILE);
        auto start = batch.at(blockIdx.x / tiles);
        i64 top = i64(blockIdx.x % tiles / across) * TILE, left = i64(blockIdx.x % across) * TILE;
        int place = threadIdx.x % TILE, line = threadIdx.x / TILE;
        auto fetched = several<TURNS>([&](int turn) {
            i64 row = top + place, column = left + line + turn * LINES;
            return row < rows && column < columns ? x[start.of[1] + column * column_stride + row] : In{};
        });
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++) tile[line + turn * LINES][place] = cast<Out>(fetched.of[turn]);
        __syncthreads();
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++) {
            i64 row = top + line + turn * LINES, column = left + place;
            if (row < rows && column < columns) out[start.of[0] + row * row_stride + column] = tile[place][row - top];
        }
    }
};
