"""`--quantize`: rounds a model's weights, or its activations too, and measures what that costs."""
