"""Characters that pass for others, as a Cyrillic letter can in a Latin name.

No script is suspect by itself, so plain Greek or Russian is left alone. Which characters look
alike is Unicode's own list (UTS #39).
"""

import re
import unicodedata
from collections import Counter
from functools import lru_cache

from confusable_homoglyphs import categories, confusables

# Chinese, Japanese and Korean run on into Latin words without a space, so they end a word.
WORD = re.compile(r"[^\W_\u2e80-\ua4cf\uac00-\ud7ff]+")
EAST_ASIAN = re.compile("[\u2e80-\ua4cf\uac00-\ud7ff]")
LATIN = "LATIN"
FOREIGN = {"GREEK", "CYRILLIC", "ARMENIAN", "CHEROKEE", "COPTIC", "LISU"}
ALPHABETS = {LATIN, *FOREIGN}
SHORTEST_DISGUISE = 3  # Shorter foreign words are symbols, as in a formula.
MATHEMATICAL = range(0x1D400, 0x1D800)
PHONETIC = range(0x250, 0x2B0)


def places(text: str) -> list[int]:
    """The index of each look-alike, in order."""
    if text.isascii():
        return []
    # A script is really in use if the text has a letter of it that resembles no Latin one.
    used = {_script(each) for each in set(text) if not _like_ascii(each)}
    if EAST_ASIAN.search(text):
        used.add("WIDE")
    return [
        word.start() + place
        for word in WORD.finditer(text)
        if not word[0].isascii()
        for place in _in_word(word[0], used)
    ]


def _in_word(word: str, used: set[str]) -> list[int]:
    scripts = set(map(_script, word))
    if max(word) < chr(PHONETIC.start) or (len(scripts) == 1 and scripts <= used & FOREIGN):
        return []  # Nearly every word, so it is settled quickly.
    host = _host(word, used)
    plain = any(each.isascii() for each in word)
    digits = any(each in "0123456789" for each in word)

    def odd(character: str) -> bool:
        script = _script(character)
        if script in ALPHABETS and script != host:
            return host in _resembles(character) or (host == LATIN and _like_ascii(character))
        if character.isascii():
            return False
        if ord(character) in MATHEMATICAL:
            return True
        if unicodedata.decomposition(character).startswith("<wide>"):
            return plain and "WIDE" not in used
        if character.isdecimal():
            return digits
        same_letter = unicodedata.normalize("NFC", character).isascii()  # The Kelvin sign.
        return plain and (same_letter or (ord(character) in PHONETIC and _like_ascii(character)))

    return [place for place, character in enumerate(word) if odd(character)]


def _host(word: str, used: set[str]) -> str:
    """The alphabet that a reader takes the word to be in."""
    scripts = Counter(script for script in map(_script, word) if script in ALPHABETS)
    foreign = [each for each in word if _script(each) in FOREIGN]
    if foreign and all(map(_like_ascii, foreign)) and used.isdisjoint(map(_script, foreign)):
        among_latin = LATIN in used and len(word) >= SHORTEST_DISGUISE
        in_number = word[0].isdecimal() and word[-1].isdecimal()
        if LATIN in scripts or among_latin or in_number:
            return LATIN
    return max(scripts, key=lambda script: (scripts[script], script == LATIN), default=LATIN)


@lru_cache(4096)
def _script(character: str) -> str:
    return str(categories.alias(character))


@lru_cache(4096)
def _twins(character: str) -> tuple[str, ...]:
    found = confusables.confusables_data.get(character, ())
    return tuple(twin["c"] for twin in found if len(twin["c"]) == 1)


@lru_cache(4096)
def _like_ascii(character: str) -> bool:
    return not character.isascii() and any(t.isascii() and t.isalnum() for t in _twins(character))


@lru_cache(4096)
def _resembles(character: str) -> frozenset[str]:
    """The scripts that have a letter like it. The list links them through one prototype."""
    twins = _twins(character)
    return frozenset(map(_script, (*twins, *(_twins(twins[0]) if len(twins) == 1 else ()))))
