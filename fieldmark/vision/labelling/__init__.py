"""Which photos a person should label next, or look at again."""
