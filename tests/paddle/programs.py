"""Functions for `paddle.jit.to_static`, which reads their source. Only Paddle's process imports this."""

import paddle


def lists(x, n):
    found = []
    for i in range(n):
        found.append((x * i.astype("float32")).argmax(1))
    found.append(x.argmin(1))
    last = found.pop()
    return paddle.concat(found), paddle.stack(found), found[0], paddle.concat(found[0:1]), last


def control_flow(x, n):
    total = paddle.zeros_like(x)
    for i in range(n):
        latest = x + i.astype("float32")
        total[0] = total[0] + latest[1]
        if latest.sum() > 32:
            break
    if n > 2:
        only_here = total * 2
        total = only_here + latest
    if total.sum() > 500:
        return x
    return total
