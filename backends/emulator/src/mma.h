// The tensor-core instructions of `mma.cuh`, by the fragment layouts in the PTX manual.

// `decode(word, part)` is one of the `PARTS` numbers in a word.
template <int PARTS, class Decode> void mma(float* c, const unsigned* a, const unsigned* b, Decode decode) {
    unsigned own[6] = {a[0], a[1], a[2], a[3], b[0], b[1]}, lane = threadIdx.x % 32;
    auto warp = exchange(own);
    for (int k = 0; k < 4; k++) {
        double total = c[k];
        for (int word = 0; word < 8; word++) {
            unsigned left = warp[lane / 4 * 4 + word % 4][word / 4 * 2 + k / 2];
            unsigned right = warp[(lane % 4 * 2 + k % 2) * 4 + word % 4][4 + word / 4];
            for (int part = 0; part < PARTS; part++) total += double(decode(left, part)) * decode(right, part);
        }
        c[k] = total;
    }
}

inline void mma_f16(float* c, const unsigned* a, const unsigned* b) {
    mma<2>(c, a, b, [](unsigned word, int part) { return half_to_float(word >> 16 * part); });
}

inline void mma_bf16(float* c, const unsigned* a, const unsigned* b) {
    mma<2>(c, a, b, [](unsigned word, int part) { return __builtin_bit_cast(float, word >> 16 * part << 16); });
}

inline void mma_tf32(float* c, const unsigned* a, const unsigned* b) {
    mma<1>(c, a, b, [](unsigned word, int) { return __builtin_bit_cast(float, word & 0xffffe000); });
}

struct alignas(16) Chunk {
    unsigned words[4];
};

template <bool TRANSPOSED> void load_matrices(unsigned* words, const void* row) {
    Chunk chunk = *static_cast<const Chunk*>(row);
    unsigned own[6] = {chunk.words[0], chunk.words[1], chunk.words[2], chunk.words[3]}, lane = threadIdx.x % 32;
    auto rows = exchange(own);
    for (int matrix = 0; matrix < 4; matrix++) {
        auto half = [&](int next) { return rows[8 * matrix + lane % 4 * 2 + next][lane / 8] >> lane / 4 % 2 * 16 & 0xffff; };
        words[matrix] = TRANSPOSED ? half(0) | half(1) << 16 : rows[8 * matrix + lane / 4][lane % 4];
    }
}

inline void copy_async(void* to, const void* from, bool inside) {
    *static_cast<Chunk*>(to) = inside ? *static_cast<const Chunk*>(from) : Chunk{};
}

inline void wait_for_copies() {}
inline float quick_exp2(float x) { return exp2(x); }
