"""The AdaptNet node: it learns each camera's heads, in a process of its own."""
