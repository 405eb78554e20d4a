"""What all formats share: the source graph, the registry of rules, cutting, and state."""
