"""The sentence in which the image-text model is told of a subject. Making it needs no torch."""


def photo_of(subject: str) -> str:
    return f"a photo of {'an' if subject[:1] in 'aeiou' else 'a'} {subject}."
