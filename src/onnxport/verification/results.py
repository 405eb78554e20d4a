"""What a verification found, and how that is put into words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from onnxport.base import text
from onnxport.verification.measures import Comparison, Verdict

Cause: TypeAlias = Literal["operator", "rounding", "optimisation", "runtime", "file", "unknown"]


@dataclass(frozen=True)
class Step:
    """The errors at one result of a source operator, each as a share of the tensor's scale."""

    op: str
    name: str
    tensor: str
    alone: float  # given the framework's own operands
    accumulated: float  # after all the operators before it
    in_file: float | None  # if the ONNX file still has this tensor


@dataclass(frozen=True)
class Diagnosis:
    """Why the outputs differ: a wrong `operator`, `rounding`, an `optimisation`, or the `file` alone."""

    cause: Cause
    explanation: str
    op: str | None = None
    name: str | None = None
    attributes: Mapping[str, str] = field(default_factory=dict)
    operands: Sequence[str] = ()
    optimisation: str | None = None  # the name of the pass

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> list[str]:
        lines = [self.explanation]
        if self.operands:
            lines.append(f"  operands    {', '.join(self.operands)}")
        if self.attributes:
            lines.append(f"  attributes  {', '.join(map('='.join, self.attributes.items()))}")
        return list(map(text.printable, lines))


@dataclass(frozen=True)
class Verification:
    """The result of `verify`. It is true only if every output was measured, and matched."""

    framework: str
    calls: int
    outputs: Sequence[Comparison]
    failure: str | None = None  # why the ONNX model gave no outputs
    diagnosis: Diagnosis | None = None
    notes: Sequence[str] = ()
    inner: Sequence[Comparison] = ()  # samples of the source's tensors that the file still has
    hidden: Sequence[str] = ()  # the weights whose effect these inputs do not show

    @property
    def verdict(self) -> Verdict:
        verdicts = {output.verdict for output in self.outputs}
        if self.failure or "mismatch" in verdicts or self.wrong_inside:
            return "mismatch"
        return "match" if verdicts == {"match"} and not self.hidden else "inconclusive"

    @property
    def wrong_inside(self) -> list[Comparison]:
        return [x for x in self.inner if x.verdict == "mismatch"]

    def __bool__(self) -> bool:
        return self.verdict == "match"

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> list[str]:
        lines = text.table(table(self.outputs)) if self.outputs else []
        lines += [*(f"note: {note}" for note in remarks(self)), conclusion(self)]
        return [*map(text.printable, lines), *(self.diagnosis.lines() if self.diagnosis else [])]


def table(outputs: Sequence[Comparison]) -> list[list[str]]:
    rows = [["output", "absolute", "relative", "cosine", "allowed", "verdict"]]
    for x in outputs:
        steps = "" if x.steps is None else f" ({x.steps:.3g} step{'s' * (x.steps != 1)})"
        cosine = "-" if x.cosine is None else f"{x.cosine:.6f}"
        rows.append(
            [x.name, f"{x.absolute:.3g}{steps}", f"{x.relative:.3g}", cosine, f"{x.allowed:.3g}", x.verdict]
        )
    return rows


def remarks(result: Verification) -> list[str]:
    found = [f"{x.name!r} {x.remark}" for x in result.outputs if x.remark]
    if wrong := result.wrong_inside:
        found.append(
            f"{len(wrong)} of {len(result.inner)} inner tensors differ; "
            f"the first is {wrong[0].name!r}, by {wrong[0].relative:.2g} of its scale"
        )
    elif result.hidden and result.verdict == "inconclusive":
        count, first = len(result.hidden), result.hidden[0]
        found.append(f"these inputs would not show a fault in {count} of the weights, such as {first!r}")
    return [*found, *result.notes]


def conclusion(result: Verification) -> str:
    against = f"{result.framework} on {result.calls} call{'s' * (result.calls != 1)}"
    if result.failure:
        return f"MISMATCH with {against}: {result.failure}"
    inside = f", and in {len(result.inner)} inner tensor{'s' * (len(result.inner) != 1)}" * bool(result.inner)
    return {
        "match": f"MATCH with {against}{inside}",
        "mismatch": f"MISMATCH with {against}",
        "inconclusive": f"INCONCLUSIVE against {against}; give inputs that exercise every output with --data",
    }[result.verdict]
