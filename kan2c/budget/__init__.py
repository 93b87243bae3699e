"""What a lossy change costs, measured end to end on inputs that the model really sees."""
