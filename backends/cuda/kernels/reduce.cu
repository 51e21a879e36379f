// Reductions over any dims. Where one block would take too long, several share a lane and a later pass joins them.

// The partial result of one block.
template <class Fold> struct alignas(16) Partial {
    typename Fold::State state;
};

template <class Fold, class Index, class In, class Out> struct Reduce {
    static_assert(sizeof(Partial<Fold>) == 16);

    const In* x;
    Out* out;
    Team team;
    // How many blocks share each lane.
    i64 splits;
    // Strides in the input and in the output.
    Walk<Index, 2> lanes;
    Walk<Index, 1> along;

    typename Fold::State read(i64 offset, i64 position) const {
        if constexpr (same<In, Partial<Fold>>) return x[offset].state;
        else return Fold::lift(x[offset], position);
    }

    void run() const {
        i64 lane = team.number(blockIdx.x / u32(splits)), split = blockIdx.x % u32(splits);
        bool busy = lane < lanes.count;
        auto start = lanes.at(busy ? lane : 0);
        auto total = Fold::neutral();
        i64 first = split * team.size + team.member(), end = busy ? along.count : 0, step = splits * team.size;
        if (along.rank == 1) {
            // With nothing but the load in the loop, several loads are in flight at once.
#pragma unroll 8
            for (i64 position = first; position < end; position += step) {
                total = Fold::join(total, read(start.of[0] + position * along.dims[0].strides[0], position));
            }
        } else {
            for (i64 position = first; position < end; position += step) {
                total = Fold::join(total, read(i64(start.of[0]) + along.at(position).of[0], position));
            }
        }
        total = team.join<Fold>(total);
        if (!busy || team.member() != 0) return;
        if constexpr (same<Out, Partial<Fold>>) out[split * lanes.count + start.of[1]] = {total};
        else out[start.of[1]] = cast<Out>(Fold::finish(total));
    }
};
