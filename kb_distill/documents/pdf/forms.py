"""Reads what is filled into a form, which is not part of the page's text."""

import ctypes

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from kb_distill.documents.pdf.lines import Word

_TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_TYPED = (raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
_PASSWORD_FLAG = 1 << 13


def field_words(page: pdfium.PdfPage, size: float) -> list[Word]:
    """The value of each field that has one, placed as if it were printed in the given size."""
    if not page.formenv:
        return []
    upright = pdfium.PdfMatrix().rotate(page.get_rotation())
    words = []
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        field = raw.FPDFPage_GetAnnot(page, index)
        box = raw.FS_RECTF()
        raw.FPDFAnnot_GetRect(field, box)
        hidden = raw.FPDFAnnot_GetFlags(field) & raw.FPDF_ANNOT_FLAG_HIDDEN
        value = "" if hidden else _value(page.formenv, field)
        raw.FPDFPage_CloseAnnot(field)
        if value.strip():
            left, bottom, right, top = upright.on_rect(box.left, box.bottom, box.right, box.top)
            y = max((top + bottom) / 2 - 0.3 * size, top - 1.5 * size)
            words.append(Word(value, left, right, y, size))
    return words


def _value(form: pdfium.PdfFormEnv, field: raw.FPDF_ANNOTATION) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, field)
    if kind in _TICKED:
        return "☒" if raw.FPDFAnnot_IsChecked(form, field) else "☐"
    if kind not in _TYPED or raw.FPDFAnnot_GetFormFieldFlags(form, field) & _PASSWORD_FLAG:
        return ""
    length = raw.FPDFAnnot_GetFormFieldValue(form, field, None, 0)
    buffer = (ctypes.c_ushort * (length // 2))()
    raw.FPDFAnnot_GetFormFieldValue(form, field, buffer, length)
    return bytes(buffer)[:-2].decode("utf-16-le", "ignore")
