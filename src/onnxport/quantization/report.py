"""What quantizing gained and cost."""

from dataclasses import dataclass

from onnxport.base.text import byte_size


@dataclass(frozen=True)
class LayerCost:
    name: str
    error: float  # of its result, given exact operands; without data, of its weights


@dataclass(frozen=True)
class Quantization:
    """An error is a root mean square, as a share of the float value's. What needs data is None without."""

    mode: str
    layers: int  # how many are quantized
    float_size: int  # the bytes of the weights
    size: int
    costliest: tuple[LayerCost, ...]  # among those that are quantized
    kept_in_float: tuple[str, ...] = ()
    error: float | None = None  # of the worst output
    runtime: str | None = None  # where that and the times were measured
    float_seconds: float | None = None
    seconds: float | None = None

    def lines(self) -> list[str]:
        share = f"{self.size / self.float_size:.0%}" if self.float_size else "all"
        lines = [
            f"quantized {self.layers} layers ({self.mode})",
            f"  weights  {byte_size(self.size)}, {share} of {byte_size(self.float_size)}",
        ]
        if self.error is None or self.seconds is None or self.float_seconds is None:
            lines.append("  error    not measured; give --data")
        else:
            times = f"{self.seconds * 1e3:.3g} ms, and {self.float_seconds * 1e3:.3g} ms in floats"
            lines += [
                f"  latency  {times}, in {self.runtime}",
                f"  error    {self.error:.2%} of the float outputs",
            ]
        lines += [f"  costs    {layer.error:.2%} at {layer.name}" for layer in self.costliest]
        return lines + [f"  float    {name}" for name in self.kept_in_float]
