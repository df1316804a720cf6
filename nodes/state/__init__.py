"""What is kept under `--state`. No worker writes it, and only its owner may read it."""
