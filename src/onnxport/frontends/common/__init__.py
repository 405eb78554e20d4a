"""What several frameworks compute alike: convolution, pooling, resizing and the like."""
