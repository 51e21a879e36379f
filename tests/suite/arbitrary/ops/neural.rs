use super::*;

const ROWS: &[usize] = &[4, 3];
const IMAGES: &[usize] = &[2, 4, 3, 5];

fn reduction(a: &ArgSampler) -> Reduction {
    a.one_of([Reduction::None, Reduction::Mean, Reduction::Sum, Reduction::Mean, Reduction::BatchMean])
}

fn attention(a: &ArgSampler) -> AttentionOptions {
    let options = AttentionOptions::new().dropout_p(a.fraction()).enable_gqa(a.flag());
    let options = a.maybe(options, |o| o.is_causal(true).causal_offset(a.size(0..=3)));
    let options = a.maybe(options, |o| o.attn_mask(if a.flag() { a.mask(&[3, 6]) } else { a.of(&[3, 6]) }));
    a.maybe(options, |o| o.scale(a.order()))
}

fn linear_cross_entropy(a: &ArgSampler) -> LinearCrossEntropyOptions {
    let options = LinearCrossEntropyOptions::new().ignore_index(a.int(-1..=2)).reduction(reduction(a));
    a.maybe(a.maybe(options, |o| o.linear_bias(a.of(&[5]))), |o| o.weight(a.of(&[5])).label_smoothing(a.fraction()))
}

fn cross_entropy(a: &ArgSampler) -> CrossEntropyOptions {
    let options = CrossEntropyOptions::new().ignore_index(a.int(-1..=2)).reduction(reduction(a));
    a.maybe(a.maybe(options, |o| o.label_smoothing(a.fraction())), |o| o.weight(a.of(&[3])))
}

fn nll(a: &ArgSampler) -> NllLossOptions {
    a.maybe(NllLossOptions::new().ignore_index(a.int(-1..=2)).reduction(reduction(a)), |o| o.weight(a.of(&[3])))
}

fn ctc(a: &ArgSampler) -> CtcLossOptions {
    CtcLossOptions::new().blank(a.size(3..=3)).reduction(reduction(a)).zero_infinity(a.flag())
}

fn triplet(a: &ArgSampler) -> TripletMarginLossOptions {
    let options = TripletMarginLossOptions::new().margin(a.fraction()).p(a.order()).eps(a.fraction());
    options.swap(a.flag()).reduction(reduction(a))
}

fn poisson(a: &ArgSampler) -> PoissonNllLossOptions {
    PoissonNllLossOptions::new().log_input(a.flag()).full(a.flag()).eps(a.fraction()).reduction(reduction(a))
}

macro_rules! affine {
    ($a:ident, $options:ident, $size:literal) => {{
        let options = $a.maybe($options::new().eps($a.fraction()), |o| o.weight($a.of(&[$size])));
        $a.maybe(options, |o| o.bias($a.of(&[$size])))
    }};
}

macro_rules! running {
    ($a:ident, $options:ident) => {
        $a.maybe(affine!($a, $options, 4).momentum($a.fraction()), |o| {
            o.running_mean($a.of(&[4])).running_var($a.fractions(&[4]))
        })
    };
}

pub fn calls() -> Vec<Call> {
    calls! { a =>
        softmax | log_softmax | softmin (&a.any(), a.dim());
        gumbel_softmax_with(&a.any(), a.dim(), GumbelSoftmaxOptions::new().tau(a.fraction()).hard(a.flag()));
        exponential_(&a.any(), a.order());
        local_response_norm_with(&a.of(IMAGES), a.size(1..=5), LocalResponseNormOptions::new().beta(a.order()));
        renorm | renorm_ (&a.any(), a.order(), a.dim(), a.fraction());
        dist_with(&a.of(ROWS), &a.of(ROWS), VectorNormOptions::new().ord(a.order()));
        soft_margin_loss_with(&a.of(ROWS), &a.of(ROWS), LossOptions::new().reduction(reduction(a)));
        hinge_embedding_loss_with(&a.of(ROWS), &a.of(ROWS), HingeEmbeddingLossOptions::new().reduction(reduction(a)));
        multilabel_soft_margin_loss_with
            (&a.of(ROWS), &a.fractions(ROWS), MultilabelSoftMarginLossOptions::new().weight(a.of(&[3])));
        multi_margin_loss_with
            (&a.of(ROWS), &a.indices(&[4], 3), MultiMarginLossOptions::new().p(a.size(1..=2)).weight(a.of(&[3])));
        scaled_dot_product_attention_with(&a.of(IMAGES), &a.of(&[2, 4, 6, 5]), &a.of(&[2, 4, 6, 7]), attention(a));
        scaled_dot_product_attention_with(&a.of(IMAGES), &a.of(&[2, 2, 6, 5]), &a.of(&[2, 2, 6, 5]), attention(a));
        batch_norm_with(&a.of(IMAGES), running!(a, BatchNormOptions).training(a.flag()));
        instance_norm_with(&a.of(IMAGES), running!(a, InstanceNormOptions).use_input_stats(a.flag()));
        group_norm_with(&a.of(IMAGES), a.size(1..=2), affine!(a, GroupNormOptions, 4));
        layer_norm_with(&a.of(IMAGES), a.last_sizes(1), affine!(a, LayerNormOptions, 5));
        rms_norm_with(&a.of(IMAGES), a.last_sizes(1), RmsNormOptions::new().eps(a.fraction()).weight(a.of(&[5])));
        layer_norm | rms_norm (&a.any(), a.last_sizes(2));
        normalize_with(&a.any(), a.dim(), NormalizeOptions::new().p(a.order()).eps(a.fraction()));
        cosine_similarity_with(&a.of(ROWS), &a.of(ROWS), a.dim(), CosineSimilarityOptions::new().eps(a.fraction()));
        pairwise_distance_with
            (&a.of(ROWS), &a.of(ROWS), PairwiseDistanceOptions::new().p(a.order()).eps(a.fraction()).keepdim(a.flag()));

        cross_entropy_with(&a.of(ROWS), &a.indices(&[4], 3), cross_entropy(a));
        cross_entropy_with(&a.of(&[4, 3, 2]), &a.indices(&[4, 2], 3), cross_entropy(a));
        cross_entropy_with(&a.of(ROWS), &a.fractions(ROWS), cross_entropy(a));
        linear_cross_entropy_with(&a.of(ROWS), &a.of(&[5, 3]), &a.indices(&[4], 5), linear_cross_entropy(a));
        nll_loss_with(&a.of(&[4, 3, 2]), &a.indices(&[4, 2], 3), nll(a));
        ctc_loss_with(&a.of(&[5, 2, 4]), &a.indices(&[2, 3], 3), &a.indices(&[2], 6), &a.indices(&[2], 4), ctc(a));
        ctc_loss_with(&a.of(&[5, 2, 4]), &a.indices(&[3], 3), &a.indices(&[2], 6), &a.exactly(&[1.0, 2.0]), ctc(a));
        margin_ranking_loss_with(&a.of(ROWS), &a.of(ROWS), &a.of(ROWS), MarginLossOptions::new().margin(a.order()));
        cosine_embedding_loss_with(&a.of(ROWS), &a.of(ROWS), &a.of(&[4]), MarginLossOptions::new().margin(a.order()));
        triplet_margin_loss_with(&a.of(ROWS), &a.of(ROWS), &a.of(ROWS), triplet(a));
        binary_cross_entropy_with
            (&a.fractions(ROWS), &a.fractions(ROWS), BceOptions::new().weight(a.of(&[3])).reduction(reduction(a)));
        binary_cross_entropy_with_logits_with
            (&a.of(ROWS), &a.of(ROWS), BceWithLogitsOptions::new().weight(a.of(ROWS)).pos_weight(a.of(&[3])));
        kl_div_with(&a.of(ROWS), &a.of(ROWS), KlDivOptions::new().log_target(a.flag()).reduction(reduction(a)));
        mse_loss_with | l1_loss_with (&a.of(ROWS), &a.of(ROWS), LossOptions::new().reduction(reduction(a)));
        smooth_l1_loss_with(&a.of(ROWS), &a.of(ROWS), SmoothL1LossOptions::new().beta(a.fraction()));
        huber_loss_with(&a.of(ROWS), &a.of(ROWS), HuberLossOptions::new().delta(a.fraction()));
        poisson_nll_loss_with(&a.of(ROWS), &a.of(ROWS), poisson(a));
        gaussian_nll_loss_with
            (&a.of(ROWS), &a.of(ROWS), &a.fractions(&[4]), GaussianNllLossOptions::new().full(a.flag()).eps(a.order()));

        rand | randn (a.shape(), a.dtype());
        randint(a.int(-2..=1)..a.int(1..=9), a.shape(), a.dtype());
        randint(a.size(0..=1)..a.size(1..=9), a.shape(), a.dtype());
        randperm(a.size(0..=9), a.dtype());
        uniform_(&a.any(), a.float(-2.0, 1.0)..a.order());
        random_(&a.any(), a.int(-2..=1)..a.int(1..=9));
        normal | bernoulli_ (&a.any(), a.scalar());
        normal_(&a.any(), a.order(), a.fraction());
        dropout | dropout_ | dropout1d | dropout1d_ (&a.any(), a.fraction());
        dropout2d | dropout2d_ | dropout3d | dropout3d_ (&a.of(IMAGES), a.fraction());
        multinomial_with(&a.fractions(ROWS), a.size(1..=3), MultinomialOptions::new().replacement(a.flag()));
    }
}
