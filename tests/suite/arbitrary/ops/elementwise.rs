use super::*;

fn div(a: &ArgSampler) -> DivOptions {
    a.maybe(DivOptions::new(), |o| o.rounding_mode(a.one_of([RoundingMode::Trunc, RoundingMode::Floor])))
}

fn isclose(a: &ArgSampler) -> IscloseOptions {
    IscloseOptions::new().rtol(a.fraction()).atol(a.fraction()).equal_nan(a.flag())
}

fn nan_to_num(a: &ArgSampler) -> NanToNumOptions {
    NanToNumOptions::new().nan(a.fraction()).posinf(a.fraction()).neginf(a.fraction())
}

pub fn calls() -> Vec<Call> {
    use GeluApproximation::{None, Tanh};
    const SHAPE: &[usize] = &[2, 3];
    calls! { a =>
        add | sub | mul | div | floor_divide | remainder | fmod | pow (&a.any(), a.scalar());
        add_ | sub_ | mul_ | div_ | floor_divide_ | remainder_ | fmod_ | pow_ (&a.any(), a.scalar());
        add_into | div_into | floor_divide_into | pow_into (&a.of(SHAPE), a.scalar(), &mut a.of(SHAPE));
        eq | ne | lt | le | gt | ge | lt_ | logical_and | logical_or | logical_xor (&a.any(), a.scalar());
        bitwise_and | bitwise_or | bitwise_xor | bitwise_and_ (&a.indices(SHAPE, 9), a.scalar());
        bitwise_left_shift | bitwise_right_shift | bitwise_left_shift_ (&a.indices(SHAPE, 9), a.scalar());
        logaddexp | xlogy | atan2 | hypot | copysign | maximum | minimum | fmax | fmin (&a.any(), a.scalar());
        logaddexp2 | xlog1py | ldexp | ldexp_ | nextafter | heaviside | igamma | igammac | zeta (&a.any(), a.scalar());
        gcd | lcm | lcm_ (&a.indices(SHAPE, 9), a.scalar());
        hardshrink_with | hardshrink_with_ (&a.any(), HardshrinkOptions::new().lambd(a.fraction()));
        clamp_min | clamp_max | clamp_min_ | clamp_max_ (&a.any(), a.scalar());
        clamp | clamp_ | lerp | lerp_ | threshold | threshold_ (&a.any(), a.scalar(), a.scalar());
        where_cond(&a.mask(SHAPE), a.scalar(), a.scalar());
        masked_fill | masked_fill_ (&a.of(SHAPE), &a.mask(SHAPE), a.scalar());
        add_with | add_with_ | sub_with | sub_with_ (&a.of(SHAPE), a.of(SHAPE), AddOptions::new().alpha(a.scalar()));
        add_with | sub_with (&a.any(), a.scalar(), AddOptions::new().alpha(a.scalar()));
        div_with | div_with_ (&a.any(), a.scalar(), div(a));
        addcmul_with | addcmul_with_ | addcdiv_with | addcdiv_with_
            (&a.of(SHAPE), &a.of(SHAPE), &a.of(SHAPE), AddcmulOptions::new().value(a.scalar()));
        sum_of | mean_of | max_of | min_of (a.several());
        isclose_with | allclose_with (&a.of(SHAPE), &a.of(SHAPE), isclose(a));
        nan_to_num_with | nan_to_num_with_ (&a.any(), nan_to_num(a));
        round_with | round_with_ (&a.any(), RoundOptions::new().decimals(a.int(-3..=3)));
        polygamma | polygamma_ | mvlgamma | mvlgamma_ (&a.any(), a.size(0..=4));
        logit_with | logit_with_ (&a.any(), LogitOptions::new().eps(a.fraction()));
        leaky_relu_with | leaky_relu_with_ (&a.any(), LeakyReluOptions::new().negative_slope(a.order()));
        hardtanh_with | hardtanh_with_ (&a.any(), HardtanhOptions::new().min_val(a.fraction()).max_val(a.order()));
        softshrink_with | softshrink_with_ (&a.any(), SoftshrinkOptions::new().lambd(a.fraction()));
        softplus_with | softplus_with_ (&a.any(), SoftplusOptions::new().beta(a.order()).threshold(a.order()));
        elu_with | elu_with_ | celu_with | celu_with_ (&a.any(), EluOptions::new().alpha(a.order()));
        gelu_with | gelu_with_ (&a.any(), GeluOptions::new().approximate(a.one_of([None, Tanh])));
        glu(&a.of(&[2, 4]), a.dim());
    }
}
