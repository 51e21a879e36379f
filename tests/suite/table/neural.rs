//! Rows of losses, norms, attention and random ops.

use super::*;

pub fn rows() -> Vec<Row> {
    vec![
        row("softmax", [any([2, 3])], |t| t[0].softmax(1))
            .twin(|t| t[0].exp()?.div(t[0].exp()?.sum(keep(1))?))
            .empty_batch(),
        row("cross_entropy", [any([4, 3]), indices([4], 0..3)], |t| t[0].cross_entropy(&t[1]))
            .twin(|t| t[0].log_softmax(1)?.gather(1, &t[1].unsqueeze(1)?)?.mean(..)?.neg()),
    ]
}
