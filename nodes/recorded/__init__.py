"""`svp adapt`: AdaptNet on a recorded video, as in its paper."""
