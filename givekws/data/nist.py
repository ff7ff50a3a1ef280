"""What the XML files of NIST's keyword search evaluations have in common."""

import re
from pathlib import Path
from xml.etree import ElementTree

from givekws.errors import UserError


def is_xml(content: bytes) -> bool:
    return bool(re.match(rb"(?:\xef\xbb\xbf)?\s*<(?:\?xml|!--|!DOCTYPE|kws?list|ecf)", content))


def parse_xml(path: Path, content: bytes, root: str) -> ElementTree.Element:
    try:
        tree = ElementTree.fromstring(content)
    except ElementTree.ParseError as error:
        raise UserError(f"{path} is not valid XML in the encoding that it declares, or else UTF-8: {error}") from None
    except (ValueError, LookupError) as error:
        raise UserError(f"{path} declares an encoding that cannot be read ({error}). Save it as UTF-8.") from None
    if tree.tag != root:
        raise UserError(f"{path}: expected NIST's <{root}>, found <{tree.tag}>")
    return tree
