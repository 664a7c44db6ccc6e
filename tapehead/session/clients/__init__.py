"""Models for the agent loop, made from the providers' official clients. Each needs its extra."""
