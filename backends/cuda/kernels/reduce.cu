// Reductions over any dims.
//
// A task says what is reduced. It has a `Fold`, reads the states of a pack from its `OPERANDS` at given offsets, and
// writes the total of a lane.

// The plain task: the elements of one array.
template <class F, class In, class Out> struct Elements {
    using Fold = F;
    static constexpr int OPERANDS = 1;

    Out* out;
    const In* x;

    // The elements are at `position`, `position + step` and so on in their lanes.
    template <int WIDTH, class Offsets> auto read(Offsets at, const i64*, i64 position, int step) const {
        auto pack = load<WIDTH>(x + at.of[0]);
        return several<WIDTH>([&](int k) { return Fold::lift(pack[k], position + k * step); });
    }

    void write(i64 offset, typename Fold::State total) const { out[offset] = cast<Out>(Fold::finish(total)); }
};

template <class T> struct SumOfSquares : Sum<T> {
    static T lift(T x, i64) { return x * x; }
};

// A pack holds `ALONG` elements of one lane, or one element of each of `ACROSS` lanes. The walks count packs.
//
// Where there are few lanes, `splits` blocks share each. The last of them to finish joins all their results in a fixed
// order, so the bits do not depend on which that is.
template <class Task, class Index, int ALONG, int ACROSS> struct Reduce {
    using Fold = Each<typename Task::Fold, ACROSS>;
    static constexpr int OPERANDS = Task::OPERANDS, WIDTH = ALONG * ACROSS, DEPTH = WIDTH == 1 ? 8 : 4;
    static_assert(sizeof(typename Task::Fold::State) <= 24);

    Task task;
    typename Fold::State* partials;
    u32* arrivals;
    Team team;
    i64 splits;
    // Strides within a pack and in both walks: in each operand, and then in the output.
    i64 steps[OPERANDS + 1];
    Walk<Index, OPERANDS + 1> lanes, along;

    template <class Start> auto offsets(Start start, i64 position) const {
        auto own = along.at(position);
        return several<OPERANDS>([&](int operand) { return i64(start.of[operand]) + own.of[operand]; });
    }

    typename Fold::State term(Several<i64, OPERANDS> at, i64 position) const {
        auto states = task.template read<WIDTH>(at, steps, position * ALONG, ALONG > 1);
        if constexpr (ALONG == 1) return states;
        else return {join_all<typename Task::Fold, ALONG>([&](int k) { return states.of[k]; })};
    }

    void run() const {
        u32 block = blockIdx.x / u32(splits), split = blockIdx.x % u32(splits);
        i64 lane = team.number(block);
        bool busy = lane < lanes.count, leads = busy && team.member() == 0;
        auto start = lanes.at(busy ? lane : 0);
        auto total = Fold::neutral();
        i64 position = split * team.size + team.member(), end = busy ? along.count : 0, step = splits * team.size;
        for (; position + (DEPTH - 1) * step < end; position += DEPTH * step) {
            // With the offsets at hand, nothing branches between the loads.
            auto at = several<DEPTH>([&](int k) { return offsets(start, position + k * step); });
            total = Fold::join(total, join_all<Fold, DEPTH>([&](int k) { return term(at.of[k], position + k * step); }));
        }
#pragma unroll 1
        for (; position < end; position += step) total = Fold::join(total, term(offsets(start, position), position));
        total = team.join<Fold>(total);
        if (splits > 1) {
            if (leads) partials[split * lanes.count + lane] = total;
            if (!arrives_last(arrivals + block, u32(splits))) return;
            auto partial = [&](i64 other) { return partials[other * lanes.count + lane]; };
            total = team.fold<Fold>(busy ? splits : 0, partial, [](i64, auto state) { return state; });
        }
#pragma unroll
        for (int k = 0; k < ACROSS; k++) {
            if (leads) task.write(start.of[OPERANDS] + k * steps[OPERANDS], total.of[k]);
        }
    }
};
