"""Reading and changing the properties in an XMP packet.

New text is spliced into the file's own bytes. Writing a parsed tree out again would rename prefixes, drop the
packet wrapper or change line breaks in attributes, and these files hold years of a photographer's edits.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import NamedTuple
from xml.parsers import expat

MAX_BYTES = 32 * 2**20
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
DEFAULT_LANGUAGE = "x-default"
EMPTY = f"""<?xml version="1.0" encoding="UTF-8"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{RDF}">
 </rdf:RDF>
</x:xmpmeta>
""".encode()

_LANGUAGE = "http://www.w3.org/XML/1998/namespace lang"
_START_TAG = re.compile(rb"""<(?:[^"'>]|"[^"]*"|'[^']*')*+>""")
_ATTRIBUTE = re.compile(rb"""\s+([^\s=]+)\s*=\s*(?:"[^"]*"|'[^']*')""")
_NOT_XML = re.compile("[\\x00-\\x08\\x0b\\x0c\\x0e-\\x1f\\ud800-\\udfff\\ufffe\\uffff]")


class Property(NamedTuple):
    prefix: str
    namespace: str
    local_name: str
    container: str = ""
    """Alt for text in several languages, Bag or Seq for a list, and nothing for one value."""

    @property
    def name(self) -> str:
        return f"{self.namespace} {self.local_name}"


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
            (item.attributes.get(_LANGUAGE, DEFAULT_LANGUAGE), item.text)
            for item in items
            if item.text.strip()
        ]


class Packet:
    """Raises ValueError if `content` is neither blank nor XMP."""

    def __init__(self, content: bytes) -> None:
        self.content = content if content.strip() else EMPTY
        self._root, self._subjects = _parse(self.content)

    def names(self) -> set[str]:
        """Of the properties, as `Property.name` spells them."""
        attributes = {name for each in self._subjects for name in each.attributes if not name.startswith(RDF)}
        return attributes | {child.name for each in self._subjects for child in each.children}

    def versions(self, wanted: Property) -> list[tuple[str, str]]:
        """The language and text of each item that is not blank."""
        name, found = wanted.name, []
        for subject in self._subjects:
            if (text := subject.attributes.get(name, "")).strip():
                found.append((DEFAULT_LANGUAGE, text))
            found += [version for element in subject.named(name) for version in element.versions()]
        return found

    def text(self, wanted: Property) -> str:
        """In the default language, or else in the first."""
        versions = self.versions(wanted)
        return min(versions, key=lambda version: version[0] != DEFAULT_LANGUAGE)[1] if versions else ""

    def changed(self, values: Mapping[Property, Sequence[str]]) -> "Packet":
        """With these items, and all else as it was. No items remove a property; other languages stay."""
        content, added = self.content, ""
        edits: list[tuple[int, int, str]] = []
        for wanted, items in values.items():
            versions = [(DEFAULT_LANGUAGE, item) for item in items]
            if wanted.container == "Alt":
                versions += [each for each in self.versions(wanted) if each[0] != DEFAULT_LANGUAGE]
            new = _property(wanted, versions) if versions else ""
            for subject in self._subjects:
                for element in subject.named(wanted.name):
                    edits.append((element.start, _end(content, element), new))
                    new = ""
                if wanted.name in subject.attributes:
                    edits.append((*_attribute_span(content, subject, wanted.name), ""))
            added += f"   {new}\n" if new else ""
        if added:
            edits.append(self._addition(added))
        pieces, position = [], 0
        for start, end, replacement in sorted(edits):
            # ASCII is right whichever encoding the file declares.
            pieces += [content[position:start], replacement.encode("ascii", "xmlcharrefreplace")]
            position = end
        return Packet(
            b"".join([*pieces, content[position:]])
        )  # parsed, so what cannot be read is not written

    def _addition(self, properties: str) -> tuple[int, int, str]:
        if _is_empty_tag(self.content, self._root):
            raise ValueError("its rdf:RDF element is empty")
        # A file may have several descriptions, provided that they are all about the same thing.
        about = escape(self._subjects[0].attributes.get(f"{RDF} about", "") if self._subjects else "")
        block = (
            f' <rdf:Description xmlns:rdf="{RDF}" rdf:about="{about}">\n{properties}  </rdf:Description>\n '
        )
        return self._root.closing, self._root.closing, block


def _property(wanted: Property, versions: list[tuple[str, str]]) -> str:
    def escaped(text: str) -> str:
        return escape(_NOT_XML.sub(" ", text), quote=False).replace("\r", "&#13;")

    tag, container = f"{wanted.prefix}:{wanted.local_name}", wanted.container
    if container:
        items = ""
        for language, text in versions:
            attribute = f' xml:lang="{escape(language)}"' if container == "Alt" else ""
            items += f"     <rdf:li{attribute}>{escaped(text)}</rdf:li>\n"
        value = f'\n    <rdf:{container} xmlns:rdf="{RDF}">\n{items}    </rdf:{container}>\n   '
    else:
        value = escaped(versions[0][1])
    return f'<{tag} xmlns:{wanted.prefix}="{wanted.namespace}">{value}</{tag}>'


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
