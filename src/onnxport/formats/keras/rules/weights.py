"""A layer's weights by name, and the built-in layers inside it, for a rule that takes `weights`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.keras import masks
from onnxport.formats.keras.config import Layer, Steps
from onnxport.formats.keras.roles import roles_of
from onnxport.formats.keras.rules.table import RULES, in_compute_type, with_policy
from onnxport.tensor import Tensor

# A `.keras` file only numbers a layer's weights. These are the orders of the common built-in layers.
_USUAL_ROLES = [
    ["kernel"],
    ["embeddings"],
    ["kernel", "bias"],
    ["gamma", "beta"],
    ["kernel", "recurrent_kernel", "bias"],
    ["gamma", "beta", "moving_mean", "moving_variance"],
]
# What Keras' constructors assume, where a rule assumes what the oldest files leave out.
_GATED: dict[str, object] = {"activation": "tanh", "recurrent_activation": "sigmoid"}
_DEFAULTS: dict[str, dict[str, object]] = {
    "LSTM": _GATED,
    "GRU": _GATED | {"reset_after": True},
    "SimpleRNN": {"activation": "tanh"},
    "LeakyReLU": {"negative_slope": 0.3},
    "GroupNormalization": {"groups": 32},
    "RMSNormalization": {"epsilon": 1e-6},
    "Attention": {"use_scale": False},
    "AdditiveAttention": {"use_scale": True},
}


class _Entry(NamedTuple):
    paths: Sequence[Steps]  # by the names of the layers that hold it, and by their attributes
    value: Tensor


class Weights(Mapping[str, Tensor]):
    """A name is a path such as `dense/kernel`. The last step may be a number instead: `dense/0`."""

    def __init__(self, owner: Layer, name: str, entries: Sequence[_Entry], is_inner: bool = False):
        self._owner, self._name, self._entries, self._is_inner = owner, name, entries, is_inner

    @staticmethod
    def of_layer(values: Sequence[Tensor], *, layer: Layer, name: str) -> Weights:
        paths = [layer.weight_paths[key] for key in layer.weights]
        return Weights(layer, name, list(map(_Entry, paths, values)))

    def __iter__(self) -> Iterator[str]:
        return ("/".join(entry.paths[0]) for entry in self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, name: object) -> bool:
        return self._find(str(name)) is not None

    def __getitem__(self, name: str) -> Tensor:
        if (value := self._find(name)) is None:
            raise InvalidModelError(
                f"{self._name!r} has no weight {name!r}, only {', '.join(self) or 'none'}"
            )
        return in_compute_type(value, self._owner.policy)

    def _find(self, name: str) -> Tensor | None:
        scope, _, role = name.rpartition("/")
        inner = self.inside(scope) if scope else self
        own = [(path[0], x.value) for x in inner._entries for path in x.paths[:1] if len(path) == 1]
        roles = [step for step, _ in own]
        if role.isdecimal():
            roles = list(map(str, range(len(own))))
        elif all(map(str.isdecimal, roles)):
            usual = [x for x in _USUAL_ROLES if len(x) == len(own) and role in x]
            usual = [x for x in usual if (x[0] == "gamma") == (own[0][1].rank == 1)]
            roles = usual[0] if usual else [role] if len(own) == 1 and not inner._is_inner else []
        return own[roles.index(role)][1] if role in roles else None

    def inside(self, name: str) -> Weights:
        """Those of an inner layer, by its name or by the attribute that holds it."""
        steps = tuple(step.lstrip("_") for step in name.split("/"))
        entries = []
        for paths, value in self._entries:
            matches = [path[len(steps) :] for path in paths if path[: len(steps)] == steps]
            if matches and matches[0]:
                entries.append(_Entry(matches + _others(paths, steps), value))
        return Weights(self._owner, f"{self._name}/{name}", entries, is_inner=True)

    def layer(self, kind: str, name: str | None = None, /, **settings: object) -> Callable[..., Any]:
        """The built-in layer with these settings, and the weights of the inner layer `name`."""
        if kind not in RULES.rules:
            raise UnsupportedError(f"{kind!r} is not among the layers that `onnxport ops keras` lists")
        owner, config = self._owner, _DEFAULTS.get(kind, {}) | settings
        inner = Layer(kind, f"{self._name}/{name or kind}", config, owner.release)
        values = [entry.value for entry in self.inside(name)._entries] if name else []
        if len(values) != len(roles := roles_of(inner)):
            raise InvalidModelError(
                f"a {kind} has the weights {', '.join(roles) or 'none'}, but {inner.name!r} has "
                f"{len(values)}; there are {', '.join(self) or 'none'}"
            )
        facts = {"release": owner.release, "policy": owner.policy, "path": inner.name}

        def call(*arguments: Any, **keywords: Any) -> Any:
            x, named = masks.by_keyword(inner, arguments, keywords)
            attrs = {key: value for key, value in (config | named).items() if value is not None}
            if unknown := [key for key in attrs if not RULES.rules[kind].heeds(key)]:
                raise UnsupportedError(f"the setting {unknown[0]!r} of {kind} is not understood")
            results = RULES.rules[kind](with_policy(kind, [x, *values], owner.policy), attrs, facts)
            gives_several = attrs.get("return_state") or attrs.get("return_attention_scores")
            return results[0] if type(results) is tuple and not gives_several else results

        return call


def _others(paths: Sequence[Steps], steps: Steps) -> list[Steps]:
    """Where the paths have a step for each layer, any of them may be followed further."""
    is_parallel = len(set(map(len, paths))) == 1
    return [path[len(steps) :] for path in paths if is_parallel and path[: len(steps)] != steps]
