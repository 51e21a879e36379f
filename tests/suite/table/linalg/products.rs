//! Rows of products.

use super::*;

/// A matrix product made of elementwise ops.
fn times(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    a.unsqueeze(-1)?.mul(b.unsqueeze(-3)?)?.sum(-2)
}

fn differences(t: &[Tensor]) -> Result<Tensor> {
    t[0].unsqueeze(-2)?.sub(t[1].unsqueeze(-3)?)
}

pub fn rows() -> Vec<Row> {
    let exact = matrix_products().into_iter().chain(vector_products()).chain(contractions());
    exact.map(|row| row.complex().integers()).chain(others()).collect()
}

fn matrix_products() -> Vec<Row> {
    let addmm = || AddmmOptions::new().beta(2).alpha(3);
    vec![
        row("addr", [any([2, 3]), any([2]), any([3])], |t| {
            t[0].addr_with(&t[1], &t[2], AddrOptions::new().beta(2).alpha(3))
        })
        .twin(|t| t[1].unsqueeze(1)?.mul(&t[2])?.mul(3)?.add(t[0].mul(2)?))
        .in_place(|t| t[0].addr_with_(&t[1], &t[2], AddrOptions::new().beta(2).alpha(3))),
        row("inner", [any([2, 3]), any([4, 3])], |t| t[0].inner(&t[1]))
            .twin(|t| times(&t[0], &t[1].t()?))
            .empty_batch(),
        row("vecdot", [any([2, 3]), any([3])], |t| t[0].vecdot(&t[1], -1))
            .twin(|t| t[0].conj()?.mv(&t[1]))
            .empty_batch(),
        row("multi_dot", [any([4, 1]), any([1, 3]), any([3, 2]), any([2])], |t| Tensor::multi_dot(t))
            .twin(|t| times(&times(&t[0], &t[1])?, &t[2])?.mul(&t[3])?.sum(1))
            .tolerance(4.0),
        row("vander", [any([2, 3])], |t| t[0].vander_with(VanderOptions::new().columns(3)))
            .twin(|t| Tensor::stack([t[0].ones_like()?, t[0].clone(), t[0].square()?], -1))
            .empty_batch(),
        row("matmul", [any([2, 3]), any([3, 4])], |t| t[0].matmul(&t[1])).twin(|t| times(&t[0], &t[1])).empty_batch(),
        row("matmul of batches that broadcast", [any([2, 1, 2, 3]), any([3, 3, 2])], |t| t[0].matmul(&t[1]))
            .twin(|t| times(&t[0], &t[1])),
        row("matmul of a vector and a batch", [any([3]), any([2, 3, 2])], |t| t[0].matmul(&t[1]))
            .twin(|t| t[0].unsqueeze(1)?.mul(&t[1])?.sum(1)),
        row("mm", [any([2, 3]), any([3, 4])], |t| t[0].mm(&t[1])).twin(|t| times(&t[0], &t[1])).empty_batch(),
        row("mv", [any([2, 3]), any([3])], |t| t[0].mv(&t[1])).twin(|t| t[0].mul(&t[1])?.sum(1)).empty_batch(),
        row("bmm", [any([2, 1, 3]), any([2, 3, 4])], |t| t[0].bmm(&t[1])).twin(|t| times(&t[0], &t[1])).empty_batch(),
        row("addmm", [any([2, 4]), any([2, 3]), any([3, 4])], move |t| t[0].addmm_with(&t[1], &t[2], addmm()))
            .twin(|t| t[0].mul(2)?.add(times(&t[1], &t[2])?.mul(3)?))
            .in_place(move |t| t[0].addmm_with_(&t[1], &t[2], addmm()))
            .empty_batch(),
        row("addmv", [any([2]), any([2, 3]), any([3])], |t| t[0].addmv(&t[1], &t[2]))
            .twin(|t| t[0].add(t[1].mul(&t[2])?.sum(1)?))
            .in_place(|t| t[0].addmv_(&t[1], &t[2]))
            .empty_batch(),
        row("addbmm", [any([2, 4]), any([3, 2, 2]), any([3, 2, 4])], |t| t[0].addbmm(&t[1], &t[2]))
            .twin(|t| t[0].add(times(&t[1], &t[2])?.sum(0)?))
            .in_place(|t| t[0].addbmm_(&t[1], &t[2])),
        row("linear", [any([2, 2, 3]), any([4, 3]), any([4])], |t| {
            t[0].linear_with(&t[1], LinearOptions::new().bias(&t[2]))
        })
        .twin(|t| times(&t[0], &t[1].t()?)?.add(&t[2]))
        .empty_batch(),
    ]
}

fn vector_products() -> Vec<Row> {
    vec![
        row("dot", [any([3]), any([3])], |t| t[0].dot(&t[1])).twin(|t| t[0].mul(&t[1])?.sum(0)).empty_batch(),
        row("vdot", [any([3]), any([3])], |t| t[0].vdot(&t[1])).twin(|t| t[0].conj()?.mul(&t[1])?.sum(0)),
        row("outer", [any([2]), any([3])], |t| t[0].outer(&t[1]))
            .twin(|t| times(&t[0].unsqueeze(1)?, &t[1].unsqueeze(0)?))
            .empty_batch(),
        row("kron", [any([2, 3]), any([3, 2])], |t| t[0].kron(&t[1]))
            .ndarray(|a| {
                let matrix = |at: usize| a[at].view().into_dimensionality().unwrap();
                wengert::ndarray::linalg::kron(&matrix(0), &matrix(1))
            })
            .any_shape(),
        row("cross", [any([3, 2]), any([3, 1])], |t| t[0].cross(&t[1], 0))
            .twin(|t| t[0].roll(-1, 0)?.mul(t[1].roll(1, 0)?)?.sub(t[0].roll(1, 0)?.mul(t[1].roll(-1, 0)?)?)),
    ]
}

fn contractions() -> Vec<Row> {
    let einsum = |equation: &'static str| move |t: &[Tensor]| Tensor::einsum(equation, t);
    vec![
        row("einsum of batches", [any([2, 1, 2, 3]), any([3, 4, 3])], einsum("...ij, ...kj -> ...ik"))
            .twin(|t| times(&t[0], &t[1].mt()?))
            .empty_batch(),
        row("einsum with an implicit result", [any([2, 3]), any([3, 4])], einsum("aj,jZ"))
            .twin(|t| times(&t[0], &t[1])?.t()),
        row("einsum with a repeated letter", [any([3, 2, 3]), any([3])], einsum("iji,i->j"))
            .twin(|t| t[0].transpose(1, 2)?.diagonal()?.mul(&t[1])?.sum(1)),
        row("einsum with a summed dim that stretches", [any([2, 1]), any([3, 4])], einsum("ij,jk->ki"))
            .twin(|t| t[0].mul(t[1].sum(0)?)?.t()),
        row("einsum of a chain", [any([2, 3]), any([4]), any([3, 4])], einsum("ij,k,jk->"))
            .twin(|t| times(&t[0], &t[2])?.mul(&t[1])?.sum(..)),
        row("tensordot", [any([2, 3, 4]), any([4, 2, 2])], |t| t[0].tensordot(&t[1], [0, -1], [1, 0]))
            .twin(|t| times(&t[0], &t[1].transpose(0, 1)?)?.sum(0)),
        row("bilinear", [any([2, 3]), any([2, 1]), any([4, 3, 1]), any([4])], |t| {
            t[0].bilinear_with(&t[1], &t[2], BilinearOptions::new().bias(&t[3]))
        })
        .twin(|t| times(&t[0], &t[2])?.mul(&t[1])?.sum(-1)?.t()?.add(&t[3]))
        .empty_batch(),
    ]
}

fn others() -> Vec<Row> {
    let baddbmm = || BaddbmmOptions::new().beta(0.5).alpha(-2);
    let points = || [any([2, 2, 3]), positive([4, 3])];
    vec![
        row("pdist", [values([[0.0, 0.0], [3.0, 4.0], [3.0, -1.0]])], |t| t[0].pdist()).expect([
            5.0,
            10f64.sqrt(),
            5.0,
        ]),
        row("baddbmm", [any([2, 1, 4]), any([2, 1, 3]), any([2, 3, 4])], move |t| {
            t[0].baddbmm_with(&t[1], &t[2], baddbmm())
        })
        .twin(|t| t[0].mul(0.5)?.sub(times(&t[1], &t[2])?.mul(2)?))
        .in_place(move |t| t[0].baddbmm_with_(&t[1], &t[2], baddbmm()))
        .complex()
        .empty_batch(),
        row("cdist", points(), |t| t[0].cdist(&t[1])).twin(|t| differences(t)?.square()?.sum(-1)?.sqrt()).empty_batch(),
        row("cdist by a product", points(), |t| t[0].cdist_with(&t[1], CdistOptions::new().matmul(true)))
            .twin(|t| differences(t)?.square()?.sum(-1)?.sqrt())
            .empty_batch(),
        row("cdist of order 3", points(), |t| t[0].cdist_with(&t[1], CdistOptions::new().p(3)))
            .twin(|t| differences(t)?.abs()?.pow(3)?.sum(-1)?.pow(1.0 / 3.0)),
    ]
}
