"""One module per verb, joining the layers below."""
