"""Classes: their names, facts, ranks, priors and embeddings."""
