// A stable merge sort of positions, and binary search. NaN comes after every number.

template <class T> bool precedes(T first, T second) {
    auto a = widen(first), b = widen(second);
    return a < b || (b != b && a == a);
}

// How many of `0..len` satisfy `holds`, which is true of a prefix.
template <class Holds> i64 prefix_len(i64 len, Holds holds) {
    i64 low = 0;
    while (low < len) {
        i64 middle = low + (len - low) / 2;
        if (holds(middle)) low = middle + 1;
        else len = middle;
    }
    return low;
}

// Sorts runs of `run_len` single elements by a bitonic network in shared memory. That length is a power of two up to
// `SLOTS`, and the last run of a row is padded to it.
template <class T, int SLOTS> struct SortRuns {
    const T* x;
    i64* to;
    i64 rows, len, descending, run_len;

    void run() const {
        // Padding has a place past every run's end, and so comes last.
        constexpr int PADDING = SLOTS;
        __shared__ T keys[SLOTS];
        __shared__ short places[SLOTS];
        int size = int(run_len);
        i64 padded = (len + size - 1) / size * size;
        auto each_slot = [&](auto visit) {
            for (int slot = threadIdx.x; slot < SLOTS; slot += BLOCK) {
                i64 number = i64(blockIdx.x) * SLOTS + slot, row = number / padded, position = number - row * padded;
                visit(slot, row < rows && position < len, row * len + position, position - (slot & (size - 1)));
            }
        };
        each_slot([&](int slot, bool inside, i64 offset, i64) {
            keys[slot] = inside ? x[offset] : T{};
            places[slot] = inside ? slot : PADDING;
        });
        for (int merged = 2; merged <= size; merged *= 2) {
            for (int gap = merged / 2; gap > 0; gap /= 2) {
                __syncthreads();
#pragma unroll
                for (int turn = 0; turn < SLOTS / 2 / BLOCK; turn++) {
                    // The first step of a merge compares mirrored slots, so that every comparison has one direction.
                    int pair = turn * BLOCK + threadIdx.x, low = 2 * pair - (pair & (gap - 1));
                    int high = low ^ (2 * gap == merged ? merged - 1 : gap);
                    T a = keys[low], b = keys[high];
                    short i = places[low], j = places[high];
                    bool rises = precedes(a, b), falls = precedes(b, a);
                    bool is_tie = rises == falls || i == PADDING || j == PADDING;
                    if (is_tie ? i <= j : rises != bool(descending)) continue;
                    keys[low] = b, keys[high] = a, places[low] = j, places[high] = i;
                }
            }
        }
        __syncthreads();
        each_slot([&](int slot, bool inside, i64 offset, i64 start) {
            if (inside) to[offset] = start + (places[slot] & (size - 1));
        });
    }
};

// Merges every `fan` sorted runs into one. Each item finds its place by a binary search in each of the other runs.
template <class T> struct Merge {
    // `[rows, len, width]`. An item is `width` elements, compared lexicographically.
    const T* x;
    // Null for runs of one item.
    const i64* from;
    i64* to;
    i64 rows, len, width, descending, run_len, fan;

    bool before(const T* a, const T* b) const {
        for (i64 column = 0; column < width; column++) {
            if (precedes(a[column], b[column])) return !descending;
            if (precedes(b[column], a[column])) return descending;
        }
        return false;
    }

    void run() const {
        if (thread_number() >= rows * len) return;
        i64 own = thread_number() % len, row = thread_number() - own;
        auto position = [&](i64 place) { return from ? from[row + place] : place; };
        auto item = [&](i64 place) { return x + (row + position(place)) * width; };
        const T* key = item(own);
        i64 own_run = own - own % run_len, group = own - own % (run_len * fan), place = group + own - own_run;
        for (i64 start = group; start < lesser(group + run_len * fan, len); start += run_len) {
            if (start == own_run) continue;
            place += prefix_len(lesser(run_len, len - start), [&](i64 other) {
                return start < own_run ? !before(key, item(start + other)) : before(item(start + other), key);
            });
        }
        to[row + place] = position(own);
    }
};

template <class T> struct Search {
    const T *sorted, *values;
    i64* out;
    i64 count, per_row, len, right;

    void run() const {
        if (thread_number() >= count) return;
        const T *row = sorted + thread_number() / per_row * len, value = values[thread_number()];
        auto is_before = [&](i64 place) { return right ? !precedes(value, row[place]) : precedes(row[place], value); };
        out[thread_number()] = prefix_len(len, is_before);
    }
};
