use super::*;

macro_rules! scaled {
    ($a:ident, $options:ident) => {
        $a.maybe($options::new().alpha($a.scalar()).beta($a.scalar()), |o| o.out_dtype($a.dtype()))
    };
}

pub fn calls() -> Vec<Call> {
    const LEFT: &[usize] = &[2, 3, 4];
    const RIGHT: &[usize] = &[2, 4, 5];
    calls! { a =>
        addmm_with | addmm_with_ (&a.of(&[3, 5]), &a.of(&[3, 4]), &a.of(&[4, 5]), scaled!(a, AddmmOptions));
        addmv_with | addmv_with_ (&a.of(&[3]), &a.of(&[3, 4]), &a.of(&[4]), scaled!(a, AddmvOptions));
        addbmm_with | addbmm_with_ (&a.of(&[3, 5]), &a.of(LEFT), &a.of(RIGHT), scaled!(a, AddbmmOptions));
        baddbmm_with | baddbmm_with_ (&a.of(&[2, 3, 5]), &a.of(LEFT), &a.of(RIGHT), scaled!(a, BaddbmmOptions));
        baddbmm_with_into(&a.of(&[5]), &a.of(LEFT), &a.of(RIGHT), scaled!(a, BaddbmmOptions), &mut a.of(&[2, 3, 5]));
        matmul_into | bmm_into (&a.of(LEFT), &a.of(RIGHT), &mut a.of(&[2, 3, 5]));
        linear_with(&a.of(LEFT), &a.of(&[5, 4]), LinearOptions::new().bias(a.of(&[5])));
        bilinear_with(&a.of(&[3, 4]), &a.of(&[3, 5]), &a.of(RIGHT), BilinearOptions::new().bias(a.of(&[2])));
        einsum(&a.equation(), [a.of(&[3, 3]), a.of(&[3, 3])]);
        einsum(&a.equation(), a.several());
        tensordot(&a.of(&[3, 3, 3]), &a.of(&[3, 3, 3]), a.dims_of(2), a.dims_of(2));
        cdist_with(&a.of(LEFT), &a.of(&[5, 4]), a.maybe(CdistOptions::new().p(a.order()), |o| o.matmul(a.flag())));
        addr_with | addr_with_ (&a.of(&[3, 5]), &a.of(&[3]), &a.of(&[5]), scaled!(a, AddrOptions));
        vecdot(&a.of(LEFT), &a.of(&[3, 4]), a.dim());
        multi_dot([a.of(&[3]), a.of(&[3, 4]), a.of(&[4, 2])]);
        vander_with(&a.any(), a.maybe(VanderOptions::new(), |o| o.columns(a.size(0..=4))));
        pdist_with(&a.of(&[5, 4]), CdistOptions::new().p(a.order()));
        cross(&a.of(&[3, 2, 3]), &a.of(&[3, 2, 3]), a.dim());
    }
}
