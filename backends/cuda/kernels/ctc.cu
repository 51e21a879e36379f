// Connectionist temporal classification, by the forward-backward algorithm on logarithms. One block per sample.
//
// The states of a sample are its labels with a blank before, between and after them. A path stays in its state at each
// step, moves on by one, or skips a blank between two different labels.

struct Sample {
    const f64* frames;
    const i64* labels;
    i64 steps, states, classes, blank;

    i64 label(i64 state) const { return state % 2 ? labels[state / 2] : blank; }
    f64 emission(i64 step, i64 state) const { return frames[step * classes + label(state)]; }

    // Fills `table` with the log-probability of arriving in each state at each step, before that step's frame is added.
    // Paths start at the beginning if `way` is 1, and at the end if it is -1.
    void sweep(f64* table, i64 way) const {
        for (i64 turn = 0; turn < steps; turn++) {
            i64 step = way > 0 ? turn : steps - 1 - turn;
            for (i64 state = threadIdx.x; state < states; state += BLOCK) {
                i64 passed = way > 0 ? state : states - 1 - state;
                i64 reach = passed >= 2 && label(state) != label(state - 2 * way) ? 2 : lesser(passed, 1ll);
                f64 total = turn == 0 && passed < 2 ? 0 : -infinite<f64>();
                for (i64 back = 0; turn > 0 && back <= reach; back++) {
                    i64 from = state - back * way;
                    total = log_add_exp(total, table[(step - way) * states + from] + emission(step - way, from));
                }
                table[step * states + state] = total;
            }
            __syncthreads();
        }
    }

    // The log-probability of all paths.
    f64 total(const f64* arrivals) const {
        f64 sum = steps == 0 && states == 1 ? 0 : -infinite<f64>();
        for (i64 state = greater(states - 2, 0ll); steps > 0 && state < states; state++) {
            sum = log_add_exp(sum, arrivals[(steps - 1) * states + state] + emission(steps - 1, state));
        }
        return sum;
    }
};

// Writes each sample's loss or, with `DERIVATIVE`, its derivative into an `out` that holds zeros.
template <bool DERIVATIVE> struct Ctc {
    f64 *out, *arrivals, *departures;
    const f64* log_probs;
    const i64 *labels, *steps, *lengths;
    // `padded` is the width of a matrix of labels, or -1 for a vector.
    i64 batch, time, classes, padded, all_labels, blank, zero_infinity;
    Alarm bad_steps, bad_length, bad_label, bad_total;

    // Where the labels of a sample start, or -1 if the sample is invalid. All threads of the block get the same result.
    i64 checked_start(i64 sample) const {
        auto refuse = [](Alarm alarm, i64 value, i64 limit) { return alarm.raise(value, limit), -1ll; };
        i64 start = padded < 0 ? 0 : sample * padded;
        for (i64 other = padded < 0 ? 0 : sample;; start += lengths[other++]) {
            i64 room = padded < 0 ? all_labels - start : padded;
            if (lengths[other] < 0 || lengths[other] > room) return refuse(bad_length, lengths[other], room);
            if (other == sample) break;
        }
        i64 end = start + lengths[sample];
        if (steps[sample] < 0 || steps[sample] > time) return refuse(bad_steps, steps[sample], time);
        for (i64 i = start; i < end; i++) {
            i64 label = labels[i];
            if (label < 0 || label >= classes || label == blank) return refuse(bad_label, label, classes);
        }
        return padded < 0 && sample == batch - 1 && end != all_labels ? refuse(bad_total, end, all_labels) : start;
    }

    void run() const {
        i64 number = blockIdx.x, start = checked_start(number);
        if (start < 0) {
            if (!DERIVATIVE) out[number] = undefined<f64>();
            return;
        }
        Sample sample{log_probs + number * time * classes, labels + start, steps[number], 2 * lengths[number] + 1,
                      classes, blank};
        i64 table = time * (2 * start + number);
        sample.sweep(arrivals + table, 1);
        f64 total = sample.total(arrivals + table);
        bool impossible = total == -infinite<f64>();
        if constexpr (!DERIVATIVE) {
            if (threadIdx.x == 0) out[number] = impossible && zero_infinity ? 0 : -total;
        } else if (!(impossible && zero_infinity)) {
            sample.sweep(departures + table, -1);
            for (i64 step = threadIdx.x; step < sample.steps; step += BLOCK) {
                f64* frame = out + (number * time + step) * classes;
                for (i64 label = 0; impossible && label < classes; label++) frame[label] = undefined<f64>();
                for (i64 state = 0, at = table + step * sample.states; state < sample.states; state++, at++) {
                    f64 through = arrivals[at] + sample.emission(step, state) + departures[at];
                    frame[sample.label(state)] -= exp(through - total);
                }
            }
        }
    }
};
