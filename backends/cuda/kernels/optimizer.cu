// The optimizer step on many parameters at once. Each direction struct updates an element's moments and returns its
// update direction; `Direction` in `wengert_core` defines them.

struct Gradient {
    // Pads the struct to a whole word.
    u64 unused;

    template <class T> T operator()(T g, T*) const { return g; }
};

struct Velocity {
    f64 momentum, share;
    i64 nesterov;

    template <class T> T operator()(T g, T* moments) const {
        moments[0] = fma(T(share), g, T(momentum) * moments[0]);
        return nesterov ? fma(T(momentum), moments[0], g) : moments[0];
    }
};

template <bool AMSGRAD> struct Adam {
    f64 keep_mean, share_mean, keep_squares, share_squares, scale, eps;

    template <class T> T operator()(T g, T* moments) const {
        moments[0] = fma(T(share_mean), g, T(keep_mean) * moments[0]);
        moments[1] = fma(T(share_squares) * g, g, T(keep_squares) * moments[1]);
        if (AMSGRAD) moments[2] = greater(moments[2], moments[1]);
        return moments[0] / fma(sqrt(moments[AMSGRAD ? 2 : 1]), T(scale), T(eps));
    }
};

template <bool CENTERED, bool MOMENTUM> struct Normalized {
    f64 keep, share, eps, momentum;

    template <class T> T operator()(T g, T* moments) const {
        T variance = moments[0] = fma(T(share) * g, g, T(keep) * moments[0]);
        if (CENTERED) {
            moments[1] = fma(T(share), g - moments[1], moments[1]);
            variance = fma(-moments[1], moments[1], variance);
        }
        T quotient = g / (sqrt(variance) + T(eps)), &velocity = moments[1 + CENTERED];
        return MOMENTUM ? velocity = T(momentum) * velocity + quotient : quotient;
    }
};

// A block takes `TURNS * BLOCK` adjacent elements of one parameter.
template <class Direction, int MOMENTS, class P, class G, int MOST, int TURNS> struct OptimizerStep {
    using T = Widened<P>;

    struct Job {
        i64 first_block, len;
        P* parameter;
        const G* gradient;
        T* moments[3];
    };

    struct Element {
        P parameter;
        G gradient;
        Several<T, 3> moments;
    };

    const Fault* fault;
    f64 sign, weight_decay, shrink, lr;
    Direction direction;
    i64 count;
    Job jobs[MOST];

    void run() const {
        // Skip the step after a fault, since the gradients may come from the op that failed.
        if (fault->cause != 0) return;
        int number = 0;
        for (int gap = MOST / 2; gap > 0; gap /= 2) {
            if (number + gap < count && jobs[number + gap].first_block <= blockIdx.x) number += gap;
        }
        const Job job = jobs[number];
        i64 first = (blockIdx.x - job.first_block) * TURNS * BLOCK + threadIdx.x;
        if (first >= job.len) return;
        auto fetched = several<TURNS>([&](int turn) {
            i64 index = first + turn * BLOCK < job.len ? first + turn * BLOCK : first;
            auto moments = several<3>([&](int moment) { return moment < MOMENTS ? job.moments[moment][index] : 0; });
            return Element{job.parameter[index], job.gradient[index], moments};
        });
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++) {
            i64 index = first + turn * BLOCK;
            if (index >= job.len) return;
            auto [parameter, gradient, moments] = fetched.of[turn];
            T value = cast<T>(parameter), g = T(sign) * cast<T>(gradient);
            // With no decay, an infinite parameter, such as a mask, must not make its gradient NaN.
            if (T(weight_decay) != 0) g = fma(T(weight_decay), value, g);
            job.parameter[index] = cast<P>(fma(T(-lr), direction(g, moments.of), T(shrink) * value));
            for (int moment = 0; moment < MOMENTS; moment++) job.moments[moment][index] = moments.of[moment];
        }
    }
};
