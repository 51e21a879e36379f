// Layer, RMS, group, instance and batch norm. A team takes one group of one sample.
//
// A batch norm has too few groups to fill a GPU, so it pools the statistics of its samples and takes them as given.

enum Statistics { Sample, AboutZero, Batch, Given };

template <class Index> struct Groups {
    Team team;
    i64 teams, groups, channels;
    // Maps a position in a group to its channel within the group.
    Walk<Index, 1> within;

    // A team past the last has no elements, but must still reach every barrier.
    i64 len() const { return team.number() < teams ? within.count : 0; }
    i64 group() const { return team.number() % groups; }

    // Wraps `function(offset, channel)` as a function of an element's position in the team's group.
    template <class Function> auto by_position(Function function) const {
        i64 first = team.number() * within.count, channel = group() * channels;
        return [=](i64 position) { return function(first + position, channel + within.at(position).of[0]); };
    }

    template <class W, class Term> W mean(Term term) const {
        return team.fold<Sum<W>>(len(), by_position(term)) / W(within.count);
    }

    template <class Visit> void each(Visit visit) const { team.share(len(), by_position(visit)); }

    // Where this team's mean and variance lie.
    i64 place(Statistics statistics) const { return statistics >= Batch ? group() : team.number() % teams; }
};

template <class T, class Index, Statistics STATISTICS> struct Normalize {
    using W = Widened<T>;

    // Null if only the statistics are wanted.
    T* out;
    const T* x;
    const W *weight, *bias;
    W *means, *variances;
    f64 eps;
    Groups<Index> groups;

    void run() const {
        i64 place = groups.place(STATISTICS);
        W mean = 0, variance;
        if constexpr (STATISTICS == Given) {
            mean = means[place];
            variance = variances[place];
        } else {
            if (STATISTICS == Sample) {
                // The second mean corrects the rounding error of the first.
                mean = groups.template mean<W>([&](i64 at, i64) { return widen(x[at]); });
                W rest = groups.template mean<W>([&](i64 at, i64) { return widen(x[at]) - mean; });
                if (isfinite(rest)) mean += rest;
            }
            auto centered = [&](i64 at) { return widen(x[at]) - mean; };
            variance = groups.template mean<W>([&](i64 at, i64) { return centered(at) * centered(at); });
            if (groups.len() > 0 && groups.team.member() == 0) {
                means[place] = mean;
                variances[place] = variance;
            }
        }
        if (!out) return;
        W scale = 1 / sqrt(variance + W(eps));
        groups.each([&](i64 at, i64 channel) {
            out[at] = cast<T>(fma((widen(x[at]) - mean) * scale, weight[channel], bias[channel]));
        });
    }
};

// Combines per-sample statistics, `[samples, groups]`, into statistics per group. One team per group.
template <class W> struct PoolStatistics {
    W *means, *variances;
    const W *own_means, *own_variances;
    i64 samples, groups;
    Team team;

    void run() const {
        i64 group = team.number(), len = group < groups ? samples : 0;
        f64 mean = team.fold<Sum<f64>>(len, [&](i64 sample) { return own_means[sample * groups + group]; }) / samples;
        f64 spread = team.fold<Sum<f64>>(len, [&](i64 sample) {
            f64 gap = own_means[sample * groups + group] - mean;
            return fma(gap, gap, f64(own_variances[sample * groups + group]));
        });
        if (len == 0 || team.member() != 0) return;
        means[group] = W(mean);
        variances[group] = W(spread / samples);
    }
};

// Writes the input's gradient and the terms of the weight's gradient, skipping either if its pointer is null. For
// `Batch`, the input's gradient needs the gradients of the weight and the bias, so there are two launches.
template <class T, class G, class Index, Statistics STATISTICS> struct NormalizeGrad {
    using W = Widened<T>;

    W *out, *weight_terms;
    const W *of_weight, *of_bias;
    const G* g;
    const T* x;
    const W *weight, *means, *variances;
    f64 eps, count;
    Groups<Index> groups;

    void run() const {
        i64 place = groups.place(STATISTICS);
        W mean = means[place], scale = 1 / sqrt(variances[place] + W(eps)), shift = 0, slope = 0;
        auto standard = [&](i64 at) { return (widen(x[at]) - mean) * scale; };
        auto of_standard = [&](i64 at, i64 channel) { return cast<W>(g[at]) * weight[channel]; };
        if (STATISTICS == Sample) shift = groups.template mean<W>(of_standard);
        if (STATISTICS < Batch) {
            auto term = [&](i64 at, i64 channel) { return of_standard(at, channel) * standard(at); };
            slope = groups.template mean<W>(term);
        } else if (STATISTICS == Batch && out) {
            shift = weight[place] * of_bias[place] / W(count);
            slope = weight[place] * of_weight[place] / W(count);
        }
        groups.each([&](i64 at, i64 channel) {
            W fitted = STATISTICS == Given ? 0 : fma(standard(at), slope, shift);
            if (out) out[at] = (of_standard(at, channel) - fitted) * scale;
            if (weight_terms) weight_terms[at] = cast<W>(g[at]) * standard(at);
        });
    }
};
