"""The operators that `paddle.grad` leaves. `g` is the gradient of a result, and `y` that result."""

from onnxport.formats.paddle.rules.gradients import (  # noqa: F401
    elementwise,
    layers,
    legacy,
    linear,
    movement,
    reductions,
    second_order,
)

legacy.register()
