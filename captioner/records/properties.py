"""The XMP properties that are read or written."""

from functools import partial

from captioner.records.packets import Property

_dublin_core = partial(Property, "dc", "http://purl.org/dc/elements/1.1/")
_basic = partial(Property, "xmp", "http://ns.adobe.com/xap/1.0/")
_photoshop = partial(Property, "photoshop", "http://ns.adobe.com/photoshop/1.0/")
_iptc = partial(Property, "Iptc4xmpCore", "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/")
_ours = partial(Property, "captioner", "urn:captioner:xmp/1.0/")

DESCRIPTION = _dublin_core("description", "Alt")
ALT_TEXT = _iptc("AltTextAccessibility", "Alt")
IMAGE_DESCRIPTION = Property("tiff", "http://ns.adobe.com/tiff/1.0/", "ImageDescription", "Alt")
CAPTION_WRITER = _photoshop("CaptionWriter")
MACHINE_WRITTEN = _ours("MachineWritten")
TEXT_DIGEST = _ours("TextDigest")
SEAL = _ours("Seal")
ADDED_KEYWORDS = _ours("AddedKeywords")

TITLE = _dublin_core("title", "Alt")
KEYWORDS = _dublin_core("subject", "Bag")
HIERARCHY = Property("lr", "http://ns.adobe.com/lightroom/1.0/", "hierarchicalSubject", "Bag")
TAGS_LIST = Property("digiKam", "http://www.digikam.org/ns/1.0/", "TagsList", "Seq")
CREATOR = _dublin_core("creator", "Seq")
RIGHTS = _dublin_core("rights", "Alt")
RATING = _basic("Rating")
LABEL = _basic("Label")
USER_COMMENT = Property("exif", "http://ns.adobe.com/exif/1.0/", "UserComment", "Alt")
DARKTABLE = "http://darktable.sf.net/"

BY_IPTC_NUMBER = {
    5: TITLE,
    10: _photoshop("Urgency"),
    15: _photoshop("Category"),
    20: _photoshop("SupplementalCategories", "Bag"),
    25: KEYWORDS,
    40: _photoshop("Instructions"),
    80: CREATOR,
    85: _photoshop("AuthorsPosition"),
    90: _photoshop("City"),
    92: _iptc("Location"),
    95: _photoshop("State"),
    100: _iptc("CountryCode"),
    101: _photoshop("Country"),
    103: _photoshop("TransmissionReference"),
    105: _photoshop("Headline"),
    110: _photoshop("Credit"),
    115: _photoshop("Source"),
    116: RIGHTS,
    120: DESCRIPTION,
    122: CAPTION_WRITER,
}
"""The data sets of IPTC's application record, which XMP has taken over."""
