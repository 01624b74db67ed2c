"""Why a model scored a photo as it did."""
