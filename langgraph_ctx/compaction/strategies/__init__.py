"""One way a file to choose what leaves the prompt."""
