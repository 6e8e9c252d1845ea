"""The description and alt text in an XMP file.

New text is spliced into the file's own bytes. Writing a parsed tree out again would rename prefixes, drop the
packet wrapper or change line breaks in attributes, and these files hold years of a photographer's edits.
"""

import re
from dataclasses import dataclass, field
from html import escape
from xml.parsers import expat

MAX_BYTES = 32 * 2**20
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
DESCRIPTION = ("dc", "http://purl.org/dc/elements/1.1/", "description")
ALT_TEXT = ("Iptc4xmpCore", "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/", "AltTextAccessibility")
EMPTY = f"""<?xml version="1.0" encoding="UTF-8"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{RDF}">
 </rdf:RDF>
</x:xmpmeta>
""".encode()

_LANGUAGE = "http://www.w3.org/XML/1998/namespace lang"
_START_TAG = re.compile(rb"""<(?:[^"'>]|"[^"]*"|'[^']*')*+>""")
_ATTRIBUTE = re.compile(rb"""\s+([^\s=]+)\s*=\s*(?:"[^"]*"|'[^']*')""")


@dataclass(slots=True)
class _Element:
    name: str
    """The namespace, a space and the local name."""
    attributes: dict[str, str]
    start: int
    closing: int = 0
    text: str = ""
    children: list["_Element"] = field(default_factory=list)

    def named(self, name: str) -> list["_Element"]:
        return [child for child in self.children if child.name == name]

    def versions(self) -> list[tuple[str, str]]:
        """A property's text in each language."""
        items = [item for container in self.children for item in container.children] or [self]
        return [
            (item.attributes.get(_LANGUAGE, "x-default"), item.text) for item in items if item.text.strip()
        ]


def has_description(content: bytes) -> bool:
    return bool(content.strip()) and _holds(_parse(content)[1], DESCRIPTION)


def with_caption(content: bytes, text: str, overwrite: bool) -> bytes:
    """The file with `text` in both fields, and all else as it was. Other languages' text is always kept."""
    content = content if content.strip() else EMPTY
    root, subjects = _parse(content)
    edits: list[tuple[int, int, str]] = []
    added = ""
    for wanted in (DESCRIPTION, ALT_TEXT):
        if not overwrite and _holds(subjects, wanted):
            continue
        name = " ".join(wanted[1:])
        elements = [element for subject in subjects for element in subject.named(name)]
        kept = [
            version for element in elements for version in element.versions() if version[0] != "x-default"
        ]
        new = _property(wanted, [("x-default", text), *kept])
        for element in elements:
            edits.append((element.start, _end(content, element), new))
            new = ""
        added += f"   {new}\n" if new else ""
        edits += [(*_attribute_span(content, each, name), "") for each in subjects if name in each.attributes]
    if added:
        if _is_empty_tag(content, root):
            raise ValueError("its rdf:RDF element is empty")
        # A file may have several descriptions, provided that they are all about the same thing.
        about = escape(subjects[0].attributes.get(f"{RDF} about", "") if subjects else "")
        block = f' <rdf:Description xmlns:rdf="{RDF}" rdf:about="{about}">\n{added}  </rdf:Description>\n '
        edits.append((root.closing, root.closing, block))
    for start, end, replacement in sorted(edits, reverse=True):
        # ASCII is right whichever encoding the file declares.
        content = content[:start] + replacement.encode("ascii", "xmlcharrefreplace") + content[end:]
    _parse(content)  # never write what cannot be read back
    return content


def _holds(subjects: list[_Element], wanted: tuple[str, str, str]) -> bool:
    name = " ".join(wanted[1:])
    return any(
        subject.attributes.get(name, "").strip() or any(element.versions() for element in subject.named(name))
        for subject in subjects
    )


def _property(wanted: tuple[str, str, str], versions: list[tuple[str, str]]) -> str:
    prefix, namespace, name = wanted
    items = "".join(
        f'     <rdf:li xml:lang="{escape(language)}">{escape(text, quote=False)}</rdf:li>\n'.replace(
            "\r", "&#13;"
        )
        for language, text in versions
    )
    return (
        f'<{prefix}:{name} xmlns:{prefix}="{namespace}">\n'
        f'    <rdf:Alt xmlns:rdf="{RDF}">\n{items}    </rdf:Alt>\n   </{prefix}:{name}>'
    )


def _start_tag_end(content: bytes, element: _Element) -> int:
    match = _START_TAG.match(content, element.start)
    assert match, "the parser found a tag here"
    return match.end()


def _is_empty_tag(content: bytes, element: _Element) -> bool:
    return content.endswith(b"/>", 0, _start_tag_end(content, element))


def _end(content: bytes, element: _Element) -> int:
    if _is_empty_tag(content, element):
        return _start_tag_end(content, element)
    return content.index(b">", element.closing) + 1


def _attribute_span(content: bytes, element: _Element, name: str) -> tuple[int, int]:
    found = _ATTRIBUTE.finditer(content, element.start, _start_tag_end(content, element))
    spans = [match.span() for match in found if match[1].partition(b":")[0] != b"xmlns"]
    return spans[list(element.attributes).index(name)]  # the parser keeps their order


def _parse(content: bytes) -> tuple[_Element, list[_Element]]:
    """The rdf:RDF element and the descriptions directly in it. ValueError if there is no such thing."""
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // 2**20} MB")
    content = content.rstrip(b"\0")  # a packet copied out of a photo may bring its padding
    if b"\0" in content:
        raise ValueError("it is not UTF-8 text")
    parser = expat.ParserCreate(namespace_separator=" ")
    stack, roots = [_Element("", {}, 0)], []

    def opened(name: str, attributes: dict[str, str]) -> None:
        element = _Element(name, attributes, parser.CurrentByteIndex)
        stack[-1].children.append(element)
        stack.append(element)
        if name == f"{RDF} RDF":
            roots.append(element)

    def closed(_: str) -> None:
        stack.pop().closing = parser.CurrentByteIndex

    def read_text(text: str) -> None:
        if not stack[-1].children:
            stack[-1].text += text

    def refuse_doctype(*_: object) -> None:
        raise ValueError("it has a DOCTYPE, which XMP does not allow")

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = opened, closed
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = read_text, refuse_doctype
    try:
        parser.Parse(content, True)
    except (expat.ExpatError, LookupError) as error:
        raise ValueError(str(error)) from error
    finally:
        # These and the parser refer to each other, which would leave each file's tree to the collector.
        parser.StartElementHandler = parser.EndElementHandler = None
    if not roots:
        raise ValueError("it has no rdf:RDF element")
    return roots[0], roots[0].children
