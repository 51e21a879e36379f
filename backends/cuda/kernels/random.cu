// Random numbers. Each element takes 128 bits from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), whose counter
// is the element's position and the draw's number.

struct Bits {
    u64 first, second;
};

inline Bits philox(u64 seed, u64 draw, u64 position) {
    u32 a = u32(position), b = u32(position >> 32), c = u32(draw), d = u32(draw >> 32);
    u32 low_key = u32(seed), high_key = u32(seed >> 32);
#pragma unroll
    for (int turn = 0; turn < 10; turn++, low_key += 0x9e3779b9, high_key += 0xbb67ae85) {
        u64 p = u64(0xd2511f53) * a, q = u64(0xcd9e8d57) * c;
        a = u32(q >> 32) ^ b ^ low_key;
        c = u32(p >> 32) ^ d ^ high_key;
        b = u32(q);
        d = u32(p);
    }
    return {u64(b) << 32 | a, u64(d) << 32 | c};
}

// In `0..1`, with as many bits as `T` holds.
template <class T> T unit(u64 bits) { return same<T, f64> ? T(bits >> 11) * T(0x1p-53) : T(bits >> 40) * T(0x1p-24); }

struct Uniform {
    f64 low, high;

    template <class T> T draw(Bits bits) const {
        T value = cast<T>(low + (high - low) * unit<Widened<T>>(bits.first));
        return cast<f64>(value) < high ? value : cast<T>(low);
    }
};

// The Box-Muller transform. All 64 bits go into the radius, so that the tails are long in `f32` too.
struct Normal {
    f64 mean, deviation;

    template <class T> T draw(Bits bits) const {
        using W = Widened<T>;
        W radius = sqrt(-2 * log(W(bits.first | 1) * W(0x1p-64)));
        return cast<T>(mean + deviation * (radius * cospi(2 * unit<W>(bits.second))));
    }
};

struct Exponential {
    f64 mean, least;

    template <class T> T draw(Bits bits) const {
        using W = Widened<T>;
        // A uniform number near 1 would round to 1, so its distance from 1 is used instead.
        bool is_near_one = bits.first >> 63;
        W tail = W((is_near_one ? ~bits.first : bits.first) | 1) * W(0x1p-64);
        return cast<T>(fmax(-W(mean) * (is_near_one ? log1p(-tail) : log(tail)), W(least)));
    }
};

// `threshold` is the probability times 2^63. The comparison is of integers, since most GPUs are slow at `f64`.
struct Bernoulli {
    u64 threshold;
    Immediate value;

    template <class T> T draw(Bits bits) const { return bits.first >> 1 < threshold ? from_bits<T>(value) : cast<T>(0); }
};

// Reads the bits as a fraction in `0..1`, and multiplies it by the number of values. With 128 bits, the bias is below
// 2^-64.
template <class Whole> struct Integers {
    u64 low, steps;

    template <class T> T draw(Bits bits) const {
        u64 values = steps + 1, middle = bits.first * values;
        u64 step = __umul64hi(bits.first, values) + (middle + __umul64hi(bits.second, values) < middle);
        return cast<T>(Whole(low + (values == 0 ? bits.first : step)));
    }
};

template <class Distribution, class T> struct Draw {
    T* out;
    i64 count;
    u64 seed, number;
    Distribution distribution;

    void run() const {
        if (thread_number() >= count) return;
        out[thread_number()] = distribution.template draw<T>(philox(seed, number, thread_number()));
    }
};
