"""Turns the bytes of a user's file into text."""

import codecs
import re

import chardetng_py
import webencodings

# Engineering files are nearly all digits, which gives a detector little to go on. With a Western European country
# as its hint, it takes "m³/h" for Windows-1252, and still recognises other scripts.
_COUNTRY = b"de"

# The detector skips plain ASCII quickly, but takes a second for every ten megabytes after the first other byte.
_SAMPLE_BYTES = 1_000_000


def decode(data: bytes) -> str:
    """The text as a web browser would read it: by its byte order mark, as UTF-8 if valid, or else by a guess."""
    first = re.search(rb"[\x80-\xff]", data)
    line_end = data.find(b"\n", first.start() + _SAMPLE_BYTES) if first else -1
    guess = chardetng_py.detect(data[:line_end] if line_end > 0 else data, allow_utf8=True, tld=_COUNTRY)
    return webencodings.decode(data, webencodings.Encoding(guess, codecs.lookup(guess)))[0]
