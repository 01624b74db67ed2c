"""What a SPARQL endpoint and a wiki have in common."""
