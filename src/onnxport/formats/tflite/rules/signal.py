"""TFLite Micro's signal library, from samples to frames and their spectra, and back."""

from onnxport import ops
from onnxport.formats.tflite.rules import fixed_fourier
from onnxport.formats.tflite.rules.fixed_point import HIGHEST, LOWEST, bit_length, kept, shifted
from onnxport.formats.tflite.rules.table import Stored, rule
from onnxport.graph.dtypes import INT16, INT32, INT64, is_float
from onnxport.ops.complex import Complex
from onnxport.tensor import Tensor, arange, clip, concat, constant, op, where
from onnxport.translation import state


def _fitted(x: Tensor, length: int) -> Tensor:
    """As rows of that length."""
    rows = x.reshape(-1, x.shape[-1])
    return ops.pad(rows, [(0, 0), (0, length - x.shape[-1])])


def _counted(results: Stored) -> Tensor:
    """The number of calls before this one."""
    name, calls = kept(results, "calls", [], INT64)
    state.assign(name, calls + 1)
    return calls


def _after_history(x: Tensor, length: int, results: Stored) -> Tensor:
    """With so many of the earlier samples before it."""
    if not length:
        return x
    name, history = kept(results, "history", [*map(int, x.shape[:-1]), length], x.dtype)
    whole = concat([history, x], -1)
    state.assign(name, whole[..., -length:])
    return whole


@rule("SignalDelay")
def delay(x: Tensor, *, delay_length: int, stored_results: Stored) -> Tensor:
    return _after_history(x, delay_length, stored_results)[..., : x.shape[-1]]


@rule("SignalFramer")
def framer(
    x: Tensor, *, frame_size: int, frame_step: int, prefill: bool, stored_results: Stored
) -> tuple[Tensor, Tensor]:
    """The frames, and whether all are whole. One that is not is zeros here, and stale memory there."""
    count, waits = int(x.shape[-1]) // frame_step, 0 if prefill else (frame_size - 1) // frame_step
    samples = _after_history(x, frame_size - frame_step if prefill else waits * frame_step, stored_results)
    frames = op.Gather(samples, arange(count)[:, None] * frame_step + arange(frame_size), axis=-1)
    if not waits:
        return frames, constant(True)
    is_whole = _counted(stored_results) * count + arange(count) >= waits
    return where(is_whole[:, None], frames, 0), is_whole[0]


@rule("SignalStacker")
def stacker(
    x: Tensor,
    *,
    num_channels: int,
    stacker_left_context: int,
    stacker_right_context: int,
    stacker_step: int,
    stored_results: Stored,
) -> tuple[Tensor, Tensor]:
    """The latest frames, and whether they are due. The first frame stands in for those before it."""
    count, calls = stacker_left_context + stacker_right_context + 1, _counted(stored_results)
    name, frames = kept(stored_results, "history", [count, num_channels], x.dtype)
    frames = where(calls == 0, x, concat([frames[1:], x.unsqueeze(0)]))
    state.assign(name, frames)
    is_due = (calls >= stacker_right_context) & ((calls - stacker_right_context) % stacker_step == 0)
    return where(is_due, frames.flatten(), 0), is_due


@rule("SignalOverlapAdd", ignore=["T"])
def overlap_add(frames: Tensor, *, frame_step: int, stored_results: Stored) -> Tensor:
    def step(before: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        if is_float(frames.dtype):
            total = before[0] + rows[0]
        else:
            total = clip(before[0].astype(INT32) + rows[0].astype(INT32), LOWEST, HIGHEST).astype(INT16)
        return [ops.pad(total[:, frame_step:], [(0, 0), (0, frame_step)])], [total[:, :frame_step]]

    *leading, count, size = map(int, frames.shape)
    channels = frames.reshape(-1, count, size)
    name, sums = kept(stored_results, "sums", [int(channels.shape[0]), size], frames.dtype)
    (sums,), (finished,) = ops.scan(step, [sums], [channels.swapaxes(0, 1)])
    state.assign(name, sums)
    return finished.swapaxes(0, 1).reshape(*leading, count * frame_step)


@rule("SignalWindow")
def window(x: Tensor, weights: Tensor, *, shift: int) -> Tensor:
    products = x.reshape(-1, weights.shape[0]).astype(INT32) * weights.astype(INT32)
    return clip(shifted(products, shift), LOWEST, HIGHEST).astype(INT16).reshape(x.shape)


@rule("SignalFftAutoScale")
def auto_scale(x: Tensor) -> tuple[Tensor, Tensor]:
    """The samples, doubled as often as they can be, and how often that is."""
    samples, places = x.astype(INT64), arange(x.shape[0])
    # The search for the peak overflows at -32768, and starts anew once the samples after it stop rising.
    overflow = where(samples == LOWEST, places, -1).max()
    is_rising = (samples < 0) & (samples > ops.roll(samples, 1)) & (overflow >= 0)
    is_searched = ops.cumsum(((places > overflow) & ~is_rising).astype(INT64)) > 0
    peak = where(is_searched, abs(samples), 0).max()
    bits = where(peak > 0, 15 - bit_length(peak), 0)
    return ops.left_shift(samples, bits).astype(INT16), bits.astype(INT32)


@rule("SignalRfft", ignore=["T"])
def rfft(x: Tensor, *, fft_length: int) -> Tensor:
    """The two parts of each bin lie side by side."""
    rows = _fitted(x, fft_length)
    pairs = (
        ops.rfft(rows, [fft_length]).pairs() if is_float(x.dtype) else fixed_fourier.rfft(rows, fft_length)
    )
    return pairs.reshape(*x.shape[:-1], fft_length + 2)


@rule("SignalIrfft", ignore=["T"])
def irfft(x: Tensor, *, fft_length: int) -> Tensor:
    pairs = x.reshape(-1, fft_length // 2 + 1, 2)
    if is_float(x.dtype):
        return ops.irfft(Complex.from_pairs(pairs), [fft_length]).reshape(*x.shape[:-1], fft_length)
    return fixed_fourier.irfft(pairs, fft_length).reshape(*x.shape[:-1], fft_length)
