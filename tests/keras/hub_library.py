"""keras-hub, for Keras' process. It imports two functions from where Keras 3.16 no longer has them."""

import keras.src.backend
from keras.src.backend.common import masking

keras.src.backend.get_keras_mask = masking.get_keras_mask
keras.src.backend.set_keras_mask = masking.set_keras_mask

from keras_hub import layers, models  # noqa: E402, F401
