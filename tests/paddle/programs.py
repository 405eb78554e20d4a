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


def detection_head(boxes, scores, counts):
    """Each image's best boxes, gathered in a loop as PaddleDetection's post-processing does."""
    kept, labels = [], []
    start = paddle.zeros([], "int32")
    for image in range(paddle.shape(counts)[0]):
        end = start + counts[image]
        own_boxes, own_scores = boxes[start:end], scores[start:end]
        if own_boxes.shape[0] == 0:
            own_boxes, label = paddle.zeros([1, 4]), paddle.full([1], -1, "int64")
        else:
            confident = paddle.nonzero(own_scores.max(1) > 0.3).flatten()
            own_boxes, label = own_boxes.gather(confident), own_scores.argmax(1).gather(confident)
        kept.append(own_boxes)
        labels.append(label)
        start = end
    return paddle.concat(kept), paddle.concat(labels)


class Generator(paddle.nn.Layer):
    """Greedy decoding with a cache that grows, until every row has ended."""

    def __init__(self):
        super().__init__()
        self.embedding = paddle.nn.Embedding(7, 8)
        self.attention = paddle.nn.MultiHeadAttention(8, 2)
        self.head = paddle.nn.Linear(8, 7)

    def forward(self, ids):
        memory = self.embedding(ids)
        running = paddle.ones([paddle.shape(ids)[0]], "bool")
        step = paddle.zeros([], "int64")
        while step < 5 and running.any():
            state = self.attention(memory[:, -1:], memory, memory)
            token = self.head(state)[:, -1, :].argmax(-1)
            ids = paddle.concat([ids, token.unsqueeze(1)], 1)
            memory = paddle.concat([memory, state + self.embedding(token)[:, None]], 1)
            running = running & (token != 3)
            step += 1
        return ids


def indexing(x, rows):
    y = x * 2
    y[rows] = x[:2] + 1
    y[:, rows] += 1
    y[y < -1] = 0.5
    y[..., -1] = y[..., 0]
    return y, x[rows, 1:], x[None, :, rows], x[rows[:, None], rows], x[x[:, 0] > 0], x.std(1), x[-1, ::-1]


def save_two_functions(prefix, x):
    paddle.disable_static()

    class Both(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.first, self.second = paddle.nn.Linear(3, 3), paddle.nn.Linear(3, 3)

        @paddle.jit.to_static(input_spec=[paddle.static.InputSpec([2, 3])], full_graph=True)
        def forward(self, x):
            return self.second(x)

        @paddle.jit.to_static(input_spec=[paddle.static.InputSpec([2, 3])], full_graph=True)
        def other(self, x):
            return self.first(x)

    layer = Both()
    paddle.jit.save(layer, prefix, combine_params=True)
    return [part(paddle.to_tensor(x)).numpy() for part in (layer.second, layer.first)]


def proposals(x):
    """`count` is assigned only in the loop, and PIR declares it with the wrong type."""
    kept = []
    for k in paddle.arange(paddle.shape(x)[0]):
        anchors = paddle.to_tensor([[[[0.0, 0, 4, 4]]]])
        boxes, _, count = paddle.vision.ops.generate_proposals(  # noqa: RUF059
            x[k : k + 1, :1],
            x[k : k + 1],
            paddle.full([1, 2], 9.0),
            anchors,
            anchors + 1,
            return_rois_num=True,
        )
        kept.append(boxes)
    return paddle.concat(kept)
