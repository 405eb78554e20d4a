"""TensorFlow's audio front end, which LiteRT has as custom operators. Its rules load only if needed."""

from onnxport.formats.tflite.rules.table import rule
from onnxport.tensor import Tensor


@rule("AudioSpectrogram")
def audio_spectrogram(
    audio: Tensor, *, window_size: int, stride: int, magnitude_squared: bool = False
) -> Tensor:
    from onnxport.formats.tensorflow.rules.signal import spectrogram

    return spectrogram(audio, window_size=window_size, stride=stride, magnitude_squared=magnitude_squared)


@rule("Mfcc")
def mfcc(
    power: Tensor,
    sample_rate: int,
    *,
    lower_frequency_limit: float,
    upper_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Tensor:
    from onnxport.formats.tensorflow.rules import signal

    return signal.mfcc(
        power,
        sample_rate,
        # LiteRT reads the limits as whole numbers.
        lower_frequency_limit=int(lower_frequency_limit),
        upper_frequency_limit=int(upper_frequency_limit),
        filterbank_channel_count=filterbank_channel_count,
        dct_coefficient_count=dct_coefficient_count,
    )
