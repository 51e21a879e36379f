// One time step of an LSTM or a GRU, and of its backward pass. A team takes one hidden unit of one sample.
//
// Where the layer is small, the team also takes the unit's products with the hidden-to-hidden weight, so that a step is
// one launch. Otherwise `weight` is null, and a matrix product has run before.

// The vectors of the hidden size in one row of a matrix, at one unit.
template <class T> struct Unit {
    T* first;
    i64 size;

    T& operator[](int vector) const { return first[vector * size]; }
};

template <class T> T sigmoid_slope(T y) { return (1 - y) * y; }
template <class T> T tanh_slope(T y) { return fma(y, -y, T(1)); }

// A cell's record holds four vectors for backward, and then the state that the step began with. `backward` leaves in
// `of_state` the part of that state's cotangent which does not flow through the weight.
struct Lstm {
    static constexpr int GATES = 4, STATES = 2;

    template <class T> static void forward(Unit<const T> input, const T* hidden, Unit<T> state, Unit<T> record) {
        T i = sigmoid(input[0] + hidden[0]), f = sigmoid(input[1] + hidden[1]), g = tanh(input[2] + hidden[2]);
        T o = sigmoid(input[3] + hidden[3]), h = state[0], c = state[1], new_c = fma(f, c, i * g);
        record[0] = i, record[1] = f, record[2] = g, record[3] = o, record[4] = h, record[5] = c;
        state[0] = o * tanh(new_c), state[1] = new_c;
    }

    template <class T> static void backward(Unit<const T> record, T of_h, Unit<T> of_state, Unit<T> of_input, Unit<T>) {
        T i = record[0], f = record[1], g = record[2], o = record[3], c = record[5], squashed = tanh(fma(f, c, i * g));
        T of_c = fma(of_h * o, tanh_slope(squashed), of_state[1]);
        of_input[0] = of_c * g * sigmoid_slope(i), of_input[1] = of_c * c * sigmoid_slope(f);
        of_input[2] = of_c * i * tanh_slope(g), of_input[3] = of_h * squashed * sigmoid_slope(o);
        of_state[0] = 0, of_state[1] = of_c * f;
    }
};

struct Gru {
    static constexpr int GATES = 3, STATES = 1;

    template <class T> static void forward(Unit<const T> input, const T* hidden, Unit<T> state, Unit<T> record) {
        T r = sigmoid(input[0] + hidden[0]), z = sigmoid(input[1] + hidden[1]), h = state[0];
        T n = tanh(fma(r, hidden[2], input[2]));
        record[0] = r, record[1] = z, record[2] = hidden[2], record[3] = n, record[4] = h;
        state[0] = fma(z, h - n, n);
    }

    template <class T>
    static void backward(Unit<const T> record, T of_h, Unit<T> of_state, Unit<T> of_input, Unit<T> of_hidden) {
        T r = record[0], z = record[1], hidden = record[2], n = record[3], h = record[4];
        T of_n = of_h * (1 - z) * tanh_slope(n);
        of_input[0] = of_hidden[0] = of_n * hidden * sigmoid_slope(r);
        of_input[1] = of_hidden[1] = of_h * (h - n) * sigmoid_slope(z);
        of_input[2] = of_n, of_hidden[2] = of_n * r;
        of_state[0] = of_h * z;
    }
};

// Neighbouring teams take one unit of different samples, and so read the same weights.
struct Units {
    Team team;
    i64 batch, size;

    bool is_busy() const { return team.number() < batch * size; }
    i64 sample() const { return u32(team.number()) % u32(batch); }
    i64 unit() const { return u32(team.number()) / u32(batch); }

    template <class T> Unit<T> of(T* matrix, int vectors) const {
        return {matrix + sample() * vectors * size + unit(), size};
    }

    // The products of this sample's row of `left` with this unit's row in each of `N` stacked matrices.
    template <int N, class T> Several<T, N> products(const T* left, i64 stride, const T* weight, i64 len) const {
        auto fetch = [&](i64 at) {
            return several<N + 1>([&](int k) {
                return k == N ? left[sample() * stride + at] : weight[(k * size + unit()) * len + at];
            });
        };
        return team.fold<Each<Sum<T>, N>, 8>(weight && is_busy() ? len : 0, fetch, [](i64, auto fetched) {
            return several<N>([&](int k) { return fetched.of[k] * fetched.of[N]; });
        });
    }
};

template <class Cell, class T> struct RnnStep {
    T *output, *state, *record;
    // `product` is the hidden-to-hidden product, if `weight` is null. `previous` holds the last hidden vectors.
    const T *projected, *bias, *product, *weight, *previous;
    i64 previous_stride;
    Units units;

    void run() const {
        auto hidden = units.products<Cell::GATES>(previous, previous_stride, weight, units.size);
        if (!units.is_busy() || units.team.member() != 0) return;
#pragma unroll
        for (int gate = 0; gate < Cell::GATES; gate++) {
            if (!weight) hidden.of[gate] = units.of(product, Cell::GATES)[gate];
            hidden.of[gate] += bias[gate * units.size + units.unit()];
        }
        Unit<T> own = units.of(state, Cell::STATES);
        Cell::forward(units.of(projected, Cell::GATES), hidden.of, own, units.of(record, 4 + Cell::STATES));
        units.of(output, 1)[0] = own[0];
    }
};

template <class Cell, class T> struct RnnStepGrad {
    T *of_state, *of_input, *of_hidden;
    // `weight` is transposed, and `later` is `of_hidden` of the step after this one.
    const T *record, *of_output, *weight, *later;
    Units units;

    void run() const {
        i64 len = Cell::GATES * units.size;
        T through_weight = units.products<1>(later, len, weight, len).of[0];
        if (!units.is_busy() || units.team.member() != 0) return;
        Unit<T> own = units.of(of_state, Cell::STATES);
        T of_h = own[0] + through_weight + units.of(of_output, 1)[0];
        Cell::backward(units.of(record, 4 + Cell::STATES), of_h, own, units.of(of_input, Cell::GATES),
                       units.of(of_hidden, Cell::GATES));
    }
};
