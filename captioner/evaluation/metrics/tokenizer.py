"""COCO's tokenisation: the Penn Treebank rules of Stanford CoreNLP 3.4.1, lower-cased, less punctuation."""

import re
from functools import lru_cache

from captioner.evaluation.metrics.scripts import HYPHEN, MARK, SMALL_DIGIT, shape, space_characters

_ABBREVIATIONS = (
    "mr mrs ms dr drs prof sen rep gov gen col lt maj sgt capt adm rev pres hon jr sr bros esq "
    "st ste mt ft ave blvd rd sq ct bldg dept univ assn inc co cos corp ltd plc intl natl mfg "
    "vs etc al est ext tel jan feb mar apr jun jul aug sep sept oct nov dec mon tue tues wed thu thurs fri "
    "calif colo conn fla ga kan ky md mich minn mo mont la neb nev okla penn tenn va vt wis wyo ala ariz"
)
_LETTER = r"[^\W\d_]"
_PLAIN = r"[^\W_]"
_PART = rf"(?:[dDoOlL]'(?={_PLAIN}{{2}}))?{_PLAIN}+"
_WORD = rf"(?:{_LETTER}|{MARK})(?:{_PLAIN}|{MARK})*"
_CLITIC = r"'(?i:[smd]|re|ve|ll)"
# As in the original's lexer, the longest match wins. Where a rule has a group, the rest is only context.
_RULES = [
    re.compile(rule)
    for rule in (
        r"(?i:(can)not|(gon|wan)na|(got)ta|(lem|gim)me)",
        r"([A-Za-z]*[A-MO-Za-mo-z])(?i:n't)",
        r"(?i:n't)",
        rf"{_CLITIC}(?![A-Za-z])",
        rf"({_WORD}(?:[.!?]{_WORD})*){_CLITIC}",
        rf"{_WORD}(?:[.!?]{_WORD})*",
        rf"{_PART}(?:[-_{HYPHEN}]{_PART})*",
        r"[A-Za-z0-9][A-Za-z0-9.,]{0,30}(?:-[A-Za-z0-9]+)+",
        r"[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}(?:/[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}){1,2}",
        r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)",
        r"\d{1,4}\xa0\d{1,4}/\d{1,4}",
        r"[A-Za-z](?:\.[A-Za-z])*\.",
        rf"(?i:{'|'.join(_ABBREVIATIONS.split())})\.",
        r"(?:Miss|Mass|Wash|Ill|Ore|Pa|Del|Ark|Tex)\.",
        r"((?i:no|nos|fig|figs|ca|art|pp|op)\.)\xa0?\d",
        rf"({_PART}(?:[-_{HYPHEN}]{_PART})*\.)[,;:]",
        r"[A-Z]+(?:[+&][A-Z]+)+",
        r"(?i:'n'|'n$|'em|'till?|'cause|'[2-9]0s|ol'|dunkin'|somethin'|c'mon|s'mores)|'\d\d$",
        rf"((?i:y)'){_LETTER}",
        r"[lLdDjJ]'",
        rf"[A-HJ-XZn]'{_LETTER}{{2,}}",
        rf"{_LETTER}+[aeiouyAEIOUY]'[aeiouA-Z]{_LETTER}*",
        r"</?[A-Za-z][\w:.-]*/?>",
        r"https?://[^\s\"<>|()]*[^\s\"<>|().!?{},-]",
        r"[A-Za-z0-9][^\s\"<>|()@]{0,64}@[\w-]+(?:\.[\w-]+)*",
        rf"@[A-Za-z_]\w*|#(?:{_LETTER}|{MARK})+",
        r"[<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]](?![A-Za-z])",
        r"[A-Z]*\$|[?!]+|\*+|#+|@+|_+|-+|\.{3,}|''|<<|>>",
        rf"{SMALL_DIGIT}+|[^\s{HYPHEN}]",
    )
]
_DROPPED = re.compile(r"""['`"]+|[.?!,:;]|-{1,4}|\.{3,}""")
_SPELLINGS = str.maketrans(
    {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
    | {"£": "#", "€": "$", "¢": "cents", "½": "1/2", "¼": "1/4", "¾": "3/4"}
    | {"¤": "$", "₠": "$", "⅓": "1/3", "⅔": "2/3"}
)
_TYPOGRAPHY = str.maketrans(
    {"\u2019": "'", "\u2018": "`", "\u2026": " ", "\xad": "", "\xa0": " ", "\u200b": " ", "\ufeff": " "}
    | dict.fromkeys("\u201c\u201d\u201e\xab\xbb", '"')
    | dict.fromkeys("\u2013\u2014\u2015", " ")
)
# The two places where a token depends on what follows a space.
_JOINED = re.compile(r"(?<=\d) (?=\d{1,4}/\d)|(?<=\.) (?=\d)")
_CHUNK = re.compile(r"(?:\S|\xa0){1,200}")


@lru_cache(maxsize=1 << 16)
def _split(chunk: str) -> tuple[str, ...]:
    tokens = []
    position, outline = 0, shape(chunk)
    while position < len(chunk):
        matches = [match for rule in _RULES if (match := rule.match(outline, position))]
        if not matches:
            position += 1
            continue
        longest = max(matches, key=re.Match.end)
        token = chunk[position : longest.end(longest.lastindex or 0)]
        position += len(token)
        if not _DROPPED.fullmatch(token):
            tokens.append(token.lower().translate(_SPELLINGS))
    return tuple(tokens)


def tokenize(text: str) -> list[str]:
    """A mixed fraction, such as 1 1/2, is one token that holds a no-break space."""
    if not text.isascii():
        text = space_characters(text.translate(_TYPOGRAPHY))
    chunks = _CHUNK.findall(_JOINED.sub("\xa0", text.replace("&amp;", "&")))
    return [token for chunk in chunks for token in _split(chunk)]
