"""The encoders that a fit chooses among by itself."""

import re
from collections.abc import Sequence

SMALL = "intfloat/e5-small-v2"
BASE = "google-bert/bert-base-uncased"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_ENGLISH = re.compile(r"\b(?:the|and|of|to|is|for|with|this|that|it|was|not|you|my)\b")
# Common in other languages that are written with few accents.
_OTHER = re.compile(
    r"\b(?:der|und|das|ist|nicht|le|les|et|est|une|el|los|que|por|una|che|di|il|het|een|van|niet"
    r"|uma|com|yang|dan|och|det|ikke)\b"
)
_ACCENTED_SHARE = 0.02


def is_english(sample: Sequence[str]) -> bool:
    text = " ".join(sample).lower()
    letters = [letter for letter in text if letter.isalpha()]
    if sum(not letter.isascii() for letter in letters) > _ACCENTED_SHARE * len(letters):
        return False
    return len(_OTHER.findall(text)) <= max(len(_ENGLISH.findall(text)), len(sample) / 5)
