"""The text of an EPANET input file: reading it, and making it safe to hand to the engine."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...domain.errors import Code, Failure

LINE_BYTES_MAX = 1000  # EPANET reads a longer line as several, so its tail could pass for a command.

_HEADER = re.compile(r'\n[ \t]*"? *(\[[^\]\s;]*\]?)[^\n]*')
_TOKEN = re.compile(r'"[^"]*"?|[^ \t]+')
_NAMES_A_FILE = re.compile(r'^[ \t"]*(?:HYDR|MAP|VERI|FILE).*', re.IGNORECASE | re.MULTILINE)
_NEVER_NEEDED = ("[TITLE]", "[LABELS]", "[BACKDROP]")


def read(path: Path) -> str:
    """The file's text, with plain line ends and no byte order mark."""
    content = path.read_bytes()
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        from charset_normalizer import from_bytes  # Slow to import, and seldom needed.

        text = str(from_bytes(content).best() or "")
    if "\0" in text or "[" not in text:
        raise Failure(
            Code.INVALID_INPUT,
            f"{path.name} is not an EPANET input file in a known text encoding. In EPANET, choose "
            "File > Export > Network to get an .inp file, and save it as UTF-8.",
        )
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def sections(text: str) -> Iterator[tuple[str, str, str]]:
    """(name in capitals, header line, body), which join up to a newline and then the text."""
    text = "\n" + text
    name, header, start = "", "", 0
    for match in _HEADER.finditer(text):
        yield name, header, text[start : match.start()]
        name, header, start = match[1].upper(), match[0], match.end()
    yield name, header, text[start:]


def tokens(line: str) -> list[str]:
    return [token.strip('"') for token in _TOKEN.findall(line.partition(";")[0])]


def for_engine(text: str) -> bytes:
    """The same lines under the same numbers, less all that names a file or is only decoration."""
    parts: list[str] = []
    for name, header, body in sections(text):
        if name == "[END]":
            break
        if name in _NEVER_NEEDED or not name:
            body = "\n" * body.count("\n")
        elif name in ("[OPTIONS]", "[REPORT]"):
            body = _NAMES_A_FILE.sub("", body)
        # The header is respelled so that the engine cannot see another section than we did.
        parts += [header and f"\n{name}", body]
    content = "".join(parts)[1:].encode() + b"\n"
    lines = content.split(b"\n")
    if max(map(len, lines)) > LINE_BYTES_MAX:
        content = b"\n".join(_shortened(line, number) for number, line in enumerate(lines, 1))
    return content


def _shortened(line: bytes, number: int) -> bytes:
    if len(line) > LINE_BYTES_MAX:
        line = b" ".join(line.partition(b";")[0].split())
    if len(line) > LINE_BYTES_MAX:
        raise Failure(
            Code.INVALID_INPUT,
            f"Line {number} is over {LINE_BYTES_MAX} bytes long, which EPANET cannot read. Split it.",
        )
    return line


def explain(report: str, content: bytes) -> str:
    """The faults in EPANET's report, each with the number and text of its line."""
    lines = [line.strip() for line in content.decode().split("\n")]
    reported = [line.strip() for line in report.split("\n")]
    faults: list[str] = []
    position = 0
    for line, following in zip(reported, [*reported[1:], ""], strict=True):
        match = re.match(r"(?:Input )?Error (\d+): *(.*)", line)
        if not match or match[1] == "200":
            continue
        fault = f"{' '.join(match[2].split()).rstrip(':.')} (EPANET error {match[1]})"
        if following and following in lines[position:]:
            position = lines.index(following, position) + 1
            fault = f"line {position}, `{' '.join(following.split())[:200]}`: {fault}"
        faults.append(fault)
        if len(faults) == 8:
            return "; ".join(faults) + "; and perhaps more"
    return "; ".join(faults)
