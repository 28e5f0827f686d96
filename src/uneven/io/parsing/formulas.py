"""Find the formulas in an xlsx sheet that have no saved result."""

import io
import re
import zipfile
from functools import reduce
from xml.etree import ElementTree

_WORKBOOK_PATH, _RELATIONSHIPS_PATH = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"


def find_unsaved_formulas(content: bytes, sheet: str) -> list[str]:
    """Return the cell references, such as "C2", of the formulas without a saved result.

    A program that writes formulas without computing them saves no result, or saves 0 and requests a
    recalculation on load.
    """
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if not {_WORKBOOK_PATH, _RELATIONSHIPS_PATH} <= set(archive.namelist()):  # ods or xlsb
            return []
        workbook = ElementTree.fromstring(archive.read(_WORKBOOK_PATH))
        sheet_xml = archive.read(_find_sheet_member(archive, workbook, sheet))
    if not re.search(rb"<(\w+:)?f[ >/]", sheet_xml):
        return []
    is_stale = workbook.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    placeholders = ("", "0") if is_stale else ("",)
    return [
        cell.attrib["r"]
        for cell in ElementTree.fromstring(sheet_xml).iterfind(".//{*}c[@r]")
        if cell.find("{*}f") is not None
        and cell.get("t", "n") == "n"
        and cell.findtext("{*}v", "") in placeholders
    ]


def _find_sheet_member(archive: zipfile.ZipFile, workbook: ElementTree.Element, sheet: str) -> str:
    element = next(node for node in workbook.iterfind(".//{*}sheet") if node.get("name") == sheet)
    relationship_id = next(value for name, value in element.items() if name.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read(_RELATIONSHIPS_PATH))
    target = next(
        node.attrib["Target"] for node in relationships if node.get("Id") == relationship_id
    )
    return target[1:] if target.startswith("/") else f"xl/{target}"


def parse_cell_reference(reference: str) -> tuple[int, int]:
    """Return the 0-based (row, column) of a reference such as "AB12"."""
    letters = reference.rstrip("0123456789")
    column = reduce(lambda total, letter: 26 * total + ord(letter) - ord("A") + 1, letters, 0)
    return int(reference[len(letters) :]) - 1, column - 1
