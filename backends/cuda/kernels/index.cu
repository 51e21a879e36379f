// Gathers and scatters.

struct Iota {
    i64* out;
    i64 count;

    void run() const {
        if (thread_number() < count) out[thread_number()] = thread_number();
    }
};

// Adds the offsets of one dim's indices.
template <class In, class Index> struct Locate {
    i64 *offsets, *refused;
    const In* indices;
    i64 least, size, stride;
    Alarm alarm;
    Walk<Index, 1> walk;

    void run() const {
        if (thread_number() >= walk.count) return;
        i64 index = i64(indices[walk.at(thread_number()).of[0]]);
        if (index >= least && index < size) {
            offsets[thread_number()] += (index < 0 ? index + size : index) * stride;
        } else {
            *refused = 1;
            alarm.raise(index, size);
        }
    }
};

template <class T, class Index> struct Gather {
    T* out;
    const T* source;
    const i64 *offsets, *refused;
    // Strides in the source and in the offsets.
    Walk<Index, 2> walk;

    void run() const {
        if (thread_number() >= walk.count) return;
        auto at = walk.at(thread_number());
        out[thread_number()] = *refused ? cast<T>(undefined<f32>()) : source[at.of[0] + offsets[at.of[1]]];
    }
};

// Where each slice of a scatter goes.
template <class Index> struct Destinations {
    i64* out;
    const i64* offsets;
    // Strides in the target and in the offsets.
    Walk<Index, 2> walk;

    void run() const {
        if (thread_number() >= walk.count) return;
        auto at = walk.at(thread_number());
        out[thread_number()] = at.of[0] + offsets[at.of[1]];
    }
};

// Among the slices with one destination, the thread of the first folds them all in order. There are no atomics, so
// results are bitwise reproducible.
//
// The sorted slices are cut into pieces. A first pass folds the leading run of each piece, so that the second pass can
// cross a long run a piece at a time.
template <class Fold, class T, class Index> struct Scatter {
    // Null in the first pass.
    T* target;
    typename Fold::State* starts;
    const T* values;
    const i64 *destinations, *order, *refused;
    i64 piece_len;
    // Strides in the values.
    Walk<Index, 1> slices;
    // Strides in the target and in the values.
    Walk<Index, 2> within;

    void run() const {
        i64 element = thread_number() % within.count, place = thread_number() / within.count * (target ? 1 : piece_len);
        if (place >= slices.count || *refused) return;
        i64 destination = destinations[order[place]], piece = place / piece_len;
        auto goes_there = [&](i64 other) { return other < slices.count && destinations[order[other]] == destination; };
        if (target && place > 0 && goes_there(place - 1)) return;
        auto at = within.at(element);
        auto value = [&](i64 own) { return Fold::lift(values[i64(slices.at(order[own]).of[0]) + at.of[1]], 0); };
        auto total = value(place);
        while (++place < (piece + 1) * piece_len && goes_there(place)) total = Fold::join(total, value(place));
        if (!target) {
            starts[piece * within.count + element] = total;
            return;
        }
        while (goes_there(++piece * piece_len)) total = Fold::join(total, starts[piece * within.count + element]);
        T& own = target[destination + at.of[0]];
        own = cast<T>(Fold::join(Fold::lift(own, 0), total));
    }
};

// Writes the indices of each true element, which is where the prefix sum `counts` rises.
struct Nonzero {
    i64* out;
    const i64* counts;
    i64 count, rank, sizes[MAX_RANK];

    void run() const {
        i64 position = thread_number();
        if (position >= count) return;
        i64 row = position == 0 ? 0 : counts[position - 1];
        if (counts[position] == row) return;
        for (i64 dim = rank - 1; dim >= 0; position /= sizes[dim--]) out[row * rank + dim] = position % sizes[dim];
    }
};
