"""Calling a file that is neither text nor a table that we read by the name of its format."""

import re

from fastcxr._runtime.errors import InputError

_EXPORT = "Export its table as CSV, Parquet or xlsx."
_PICTURE = "A table is needed here. Pass masks or maps to fastcxr localize, as a folder."
_SCAN = "Save its header's fields as CSV, or its pixels as PNG or .npy."

# The libraries that identify files know neither NIfTI nor the formats of R, MATLAB and Stata.
_FORMATS = (
    (rb".{128}DICM", "a DICOM file", _SCAN),
    (rb".{344}n[+i]1\0|.{4}n[+i]2\0", "a NIfTI file", _SCAN),
    (rb"NRRD000\d", "an NRRD file", _SCAN),
    (rb"ObjectType = Image", "a MetaImage file", _SCAN),
    (rb"\x89PNG\r\n", "a PNG image", _PICTURE),
    (rb"\xff\xd8\xff", "a JPEG image", _PICTURE),
    (rb"II[*+]\0|MM\0[*+]", "a TIFF image", _PICTURE),
    (rb"BM.{4}\0{4}", "a BMP image", _PICTURE),
    (rb"GIF8[79]a", "a GIF image", _PICTURE),
    (rb"RIFF.{4}WEBP", "a WebP image", _PICTURE),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", "Export its table with writetable."),
    (rb"\x89HDF\r\n", "an HDF5 file", "Save its table as CSV, or its arrays with numpy.savez."),
    (rb"RD[AXB]\d\n|X\n\0\0\0", "an R data file", "Export its table with write.csv."),
    (rb"\$FL[23]@", "an SPSS file", _EXPORT),
    (rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0", "a Stata file", _EXPORT),
    (rb"\0{12}\xc2\xea\x81\x60", "a SAS file", _EXPORT),
    (rb"ARROW1\0\0", "an Arrow or Feather file", _EXPORT),
    (rb"SQLite format 3\0", "an SQLite database", _EXPORT),
    (rb"%PDF-", "a PDF file", "Pass the table that it was made from, as CSV or xlsx."),
    (rb"{\\rtf", "an RTF document", "Copy its table into a spreadsheet, or save it as plain text."),
    (rb"7z\xbc\xaf", "a 7-Zip archive", "Unpack it."),
    (rb"Rar!\x1a", "a RAR archive", "Unpack it."),
    (rb".{257}ustar[\0 ]", "a tar archive", "Unpack it."),
)


def refuse_foreign(name: str, data: bytes) -> None:
    """Stop if the bytes start as those of a format that holds no text to read."""
    for signature, what, remedy in _FORMATS:
        if re.match(signature, data, re.DOTALL):
            raise foreign(name, what, remedy)


def foreign(name: str, what: str, remedy: str = _EXPORT) -> InputError:
    return InputError(f"{name} is {what}, which is not read here. {remedy}", kind="not_text")
