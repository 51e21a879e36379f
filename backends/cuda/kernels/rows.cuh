// Kernels in which a team takes each row of a row-major matrix, a pack at a time. A later pass over a short row finds
// it in the cache.

template <int WIDTH, class A> auto packs_at(const A* first) { return load<WIDTH>(first); }

template <int WIDTH, class A, class B> auto packs_at(const A* first, const B* second) {
    struct {
        Pack<A, WIDTH> first;
        Pack<B, WIDTH> second;
    } both{load<WIDTH>(first), load<WIDTH>(second)};
    return both;
}

// The row of one team. A team past the last row has no packs, but must still take part in every fold.
template <int WIDTH> struct Row {
    // How many packs a thread loads at once.
    static constexpr int DEPTH = WIDTH == 1 ? 8 : 2;

    Team team;
    i64 number, start, packs;

    // A `fetch` of the packs of this row in `matrices`.
    template <class... T> auto of(const T*... matrices) const {
        return [=, start = start](i64 pack) { return packs_at<WIDTH>(matrices + start + pack * WIDTH...); };
    }

    // Calls `visit(column, packs)` on this thread's packs. `column` is that of their first element.
    template <class Fetch, class Visit> void each(Fetch fetch, Visit visit) const {
        team.share<DEPTH>(packs, fetch, [&](i64 pack, auto fetched) { visit(pack * WIDTH, fetched); });
    }

    // The fold of `term(column, packs, k)` over all elements, where `k` is an element's place in its pack.
    template <class Fold, class Fetch, class Term> auto fold(Fetch fetch, Term term) const {
        return team.fold<Fold, DEPTH>(packs, fetch, [&](i64 pack, auto fetched) {
            return join_all<Fold, WIDTH>([&](int k) { return term(pack * WIDTH, fetched, k); });
        });
    }
};

struct Rows {
    Team team;
    i64 count, len;

    template <int WIDTH> Row<WIDTH> own() const {
        i64 number = team.number();
        return {team, number, number * len, number < count ? len / WIDTH : 0};
    }
};
