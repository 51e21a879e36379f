// Vector loads and stores.

// Adjacent elements that one or a few instructions move. Small elements stay packed in words until they are used, so
// that a thread can have several loads in flight.
template <class T, int WIDTH> struct alignas(sizeof(T) * WIDTH < 16 ? sizeof(T) * WIDTH : 16) Pack {
    static constexpr int PER_WORD = sizeof(T) < 4 && sizeof(T) * WIDTH >= 4 ? 4 / sizeof(T) : 1;

    typename Either<PER_WORD == 1, T, u32>::Type words[WIDTH / PER_WORD];

    T operator[](int k) const {
        if constexpr (PER_WORD == 1) return words[k];
        else return from_bits<T>(words[k / PER_WORD] >> k % PER_WORD * 8 * sizeof(T));
    }

    // The pack of `element(k)` for each `k`.
    template <class Element> static Pack of(Element element) {
        Pack pack{};
#pragma unroll
        for (int k = 0; k < WIDTH; k++) {
            T value = cast<T>(element(k));
            if constexpr (PER_WORD == 1) {
                pack.words[k] = value;
            } else {
                u32 bits = from_bits<typename Either<sizeof(T) == 1, u8, u16>::Type>(value);
                pack.words[k / PER_WORD] |= bits << k % PER_WORD * 8 * sizeof(T);
            }
        }
        return pack;
    }
};

template <int WIDTH, class T> Pack<T, WIDTH> load(const T* first) {
    return *reinterpret_cast<const Pack<T, WIDTH>*>(first);
}

// The pack at `first`, or with a `step` of zero, copies of the element there.
template <int WIDTH, class T> Pack<T, WIDTH> load(const T* first, i64 step) {
    if (WIDTH == 1 || step != 0) return load<WIDTH>(first);
    T element = *first;
    return Pack<T, WIDTH>::of([&](int) { return element; });
}

// Casts `element(k)` into each place `k` of the pack at `first`.
template <int WIDTH, class T, class Element> void store(T* first, Element element) {
    *reinterpret_cast<Pack<T, WIDTH>*>(first) = Pack<T, WIDTH>::of(element);
}
