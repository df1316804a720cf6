"""What `svp train` takes from videos and pictures."""
