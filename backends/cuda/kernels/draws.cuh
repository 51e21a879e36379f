// Draws whose parameters differ from element to element. Each element has a stream of its own. An invalid parameter
// gives NaN.

// SplitMix64 (Steele, Lea and Flood, 2014), seeded with the bits of a float.
struct ElementStream {
    u64 state;

    explicit ElementStream(f64 seed) : state(from_bits<u64>(seed)) { state = bits(); }

    u64 bits() {
        u64 z = state += 0x9e3779b97f4a7c15;
        z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
        z = (z ^ z >> 27) * 0x94d049bb133111eb;
        return z ^ z >> 31;
    }

    // Between 0 and 1, and never either.
    f64 uniform() { return f64(bits() >> 11 | 1) * 0x1p-53; }

    // The method of Marsaglia and Tsang (2000).
    f64 gamma(f64 a) {
        if (!(a > 0 && isfinite(a))) return undefined<f64>();
        f64 boost = a < 1 ? pow(uniform(), 1 / a) : 1, d = a + (a < 1) - 1.0 / 3, c = rsqrt(9 * d);
        while (true) {
            f64 radius = sqrt(-2 * log(uniform())), x = radius * cospi(2 * uniform()), v = 1 + c * x;
            v = v * v * v;
            if (v > 0 && log(uniform()) < x * x / 2 + d * (1 - v + log(v))) return boost * d * v;
        }
    }

    // Each trial is a uniform number, and their median is a beta draw. It decides half of the trials at once.
    f64 binomial(f64 trials, f64 p) {
        if (!(isfinite(trials) && p >= 0 && p <= 1)) return undefined<f64>();
        f64 successes = 0;
        while (trials > 32) {
            f64 rank = floor(trials / 2), below = gamma(rank), median = below / (below + gamma(trials + 1 - rank));
            if (median < p) successes += rank, trials -= rank, p = (p - median) / (1 - median);
            else trials = rank - 1, p /= median;
        }
        for (; trials >= 1; trials -= 1) successes += uniform() < p;
        return successes;
    }

    // Counts the events of a Poisson process until `time`. A gamma draw skips over many events at once.
    f64 poisson(f64 time) {
        if (!(time >= 0 && isfinite(time))) return undefined<f64>();
        f64 events = 0;
        while (time > 32) {
            f64 skipped = floor(0.875 * time), arrival = gamma(skipped);
            if (arrival >= time) return events + binomial(skipped - 1, time / arrival);
            events += skipped, time -= arrival;
        }
        for (f64 product = uniform(), limit = exp(-time); product > limit; product *= uniform()) events += 1;
        return events;
    }
};

// The derivative of the gamma draw `x` by its concentration, by the series of the CPU's kernel.
inline f64 gamma_slope(f64 a, f64 x) {
    if (a > 1e5) return sqrt(x / a);
    f64 term = 1, factor = digamma(a + 1) - log(x), sum = factor;
    for (f64 n = 1; term > 1e-17 && isfinite(term); n += 1) {
        term *= x / (a + n);
        factor += 1 / (a + n);
        sum += term * factor;
    }
    return x == 0 ? 0 : sum * x / a;
}
